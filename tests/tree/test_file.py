"""Tree files: what is written, what is refused, and what survives."""

import errno
import os
import pickle
import signal
import subprocess
import sys
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.oracle import assert_tree_equals, brute_force_tree

from octree_cli import DataError, OctreeError, build, load
from octree_cli.bench import synthetic
from octree_cli.engines import choice, transfer
from octree_cli.runtime import mapping, output
from octree_cli.survey import files
from octree_cli.tree import lookup, npz_writer

POINTS = synthetic.cloud("scan", 200)
POINTS[5] = np.nan
EXPECTED = brute_force_tree(POINTS, 4)

POSIX_ONLY = pytest.mark.skipif(os.name == "nt", reason="needs signals, links and permissions")


@pytest.fixture
def path(tmp_path):
    build(POINTS, 4, device="cpu").save(tmp_path / "tree.npz")
    return tmp_path / "tree.npz"


def resave(path, **changes):
    with np.load(path) as file:
        members = dict(file) | changes
    np.savez(path, **{name: array for name, array in members.items() if array is not None})


@pytest.fixture
def filled(monkeypatch):
    """Has all but small arrays written through mappings, and lists their sizes."""
    if sys.platform != "linux":
        pytest.skip("only Linux writes through mappings")
    sizes, fill = [], mapping.fill
    monkeypatch.setattr(npz_writer, "_WORTH_MAPPING", 0)
    monkeypatch.setattr(mapping, "_HUGE_PAGE", 1 << 16)
    monkeypatch.setattr(mapping, "suits", lambda file: True)
    monkeypatch.setattr(mapping, "fill", lambda *own: sizes.append(own[1]) or fill(*own))
    return sizes


def test_threads_write_the_same_bytes_as_one(device, filled, tmp_path):
    points = synthetic.cloud("scan", 40_000)
    tree = build(choice.choose(device).adopt(points), 7)
    arrays = tree.large_arrays() | {"strided": tree.neighbours[:, 1], "text": points.astype("U4")}
    with output.replacing(tmp_path / "many.npz") as file:
        npz_writer.write_npz(file, arrays, compress=False)
    assert {tree.neighbours.nbytes, arrays["text"].nbytes} <= set(filled)
    filled.clear()
    files.save(tmp_path / "one.npz", arrays)  # as a Dask task does
    assert filled == []
    assert (tmp_path / "many.npz").read_bytes() == (tmp_path / "one.npz").read_bytes()


def test_space_that_is_not_reserved_is_never_mapped(filled, path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "posix_fallocate", refuse)
    build(synthetic.cloud("scan", 40_000), 7, device="cpu").save(path)
    assert load(path, check=True).depth == 7 and filled == []


@pytest.mark.parametrize("compress", [False, True])
def test_numpy_and_load_read_what_was_saved(path, monkeypatch, compress):
    monkeypatch.setattr(transfer, "BLOCK_BYTES", 4096)
    monkeypatch.setattr(npz_writer, "_DEFLATE_PIECE", 1000)
    load(path).save(path, compress=compress)
    assert_tree_equals(load(path, check=True), EXPECTED)
    with np.load(path) as file:
        assert [file[name] for name in ("format_version", "depth", "leaf_size")] == [1, 4, 0]
        for name, array in EXPECTED.items():
            np.testing.assert_array_equal(file[name], array, strict=True)


def test_a_tree_on_the_gpu_saves_the_same_bytes(cupy, path, tmp_path):
    points = synthetic.cloud("scan", 100_000)
    build(points, 10, device="cpu").save(path)
    build(cupy.asarray(points), 10).save(tmp_path / "gpu.npz")
    assert (tmp_path / "gpu.npz").read_bytes() == path.read_bytes()


def test_arrays_are_mapped_and_aligned(path):
    for array in load(path).large_arrays().values():
        assert (array.flags.writeable, array.ctypes.data % 64) == (False, 0)


def test_a_loaded_tree_can_be_pickled(path):
    assert_tree_equals(pickle.loads(pickle.dumps(load(path))), EXPECTED)


def test_a_file_with_only_the_documented_minimum_opens(path):
    resave(path, level_stats=None, input_rows=None)
    assert_tree_equals(load(path, check=True), EXPECTED)


def test_the_zip64_fields_of_large_members(path, monkeypatch):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 100)
    load(path).save(path)
    monkeypatch.undo()
    assert b"PK\x06\x06" in path.read_bytes()
    assert_tree_equals(load(path, check=True), EXPECTED)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": None}, "not a tree file"),
        ({"format_version": 2}, "format version 2.*upgrade"),
        ({"keys": None}, "no array named keys"),
        ({"depth": 30}, "depth is 30"),
        ({"size": np.nan}, "cube is not finite"),
        ({"level_offsets": np.arange(6)}, "level_offsets"),
        ({"parent": EXPECTED["parent"][1:]}, "parent is int32 of shape"),
        ({"origin": np.array([print] * 3)}, "never loaded"),
    ],
)
def test_foreign_and_newer_files_are_refused(path, changes, cause):
    resave(path, **changes)
    with pytest.raises(DataError, match=rf"tree\.npz: .*{cause}"):
        load(path)


@pytest.mark.parametrize("kept", [0, 3, 500, -10])
def test_a_cut_file_is_refused(path, kept):
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(DataError, match=r"tree\.npz: (cut short|not a tree file)"):
        load(path)


def test_check_finds_a_flipped_bit(path):
    content = bytearray(path.read_bytes())
    content[content.index(EXPECTED["neighbours"].tobytes()) + 9000] ^= 1
    path.write_bytes(content)
    with pytest.raises(DataError, match="neighbours is damaged: its checksum"):
        load(path, check=True)


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"size", "level_offsets"}))
def test_check_finds_a_wrong_entry_under_a_right_checksum(path, name):
    wrong = EXPECTED[name].copy()
    wrong[len(wrong) // 2] += 1
    resave(path, **{name: wrong})
    with pytest.raises(DataError, match="damaged"):
        load(path, check=True)


@pytest.mark.parametrize("value", [-7, 0, 10, 2**31 - 7])
def test_lookups_follow_no_damaged_index(path, value):
    resave(path, first_child=np.where(EXPECTED["first_child"] == 9, value, EXPECTED["first_child"]))
    with pytest.raises(DataError, match="damaged"):
        lookup.neighbour_rows(load(path), np.array([9]))


@settings(max_examples=200)
@given(seed=st.integers(0, 2**32), compress=st.booleans())
def test_a_damaged_byte_is_refused_or_harmless(path, seed, compress):
    build(POINTS[:3], 1, device="cpu").save(path, compress=compress)
    random, content = np.random.default_rng(seed), bytearray(path.read_bytes())
    content[random.integers(len(content))] ^= random.integers(1, 256)
    path.write_bytes(content)
    try:
        tree = load(path, check=True)
    except OctreeError as error:
        assert "tree.npz: " in str(error)
    else:
        assert_tree_equals(tree, brute_force_tree(POINTS[:3], 1))


@pytest.mark.parametrize("nameless", [True, False])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_earlier_file_alone(path, monkeypatch, nameless, fault):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    before = path.read_bytes()
    with pytest.raises(type(fault)), output.replacing(path) as file:
        file.write(b"half")
        raise fault
    assert (path.read_bytes(), list(path.parent.iterdir())) == (before, [path])


@POSIX_ONLY
def test_a_kill_leaves_the_earlier_file_alone(path):
    script = (
        "import os, sys; from octree_cli.runtime.output import replacing\n"
        "with replacing(sys.argv[1]) as file: file.write(bytes(99999)); os.kill(os.getpid(), 9)"
    )
    before = path.read_bytes()
    assert subprocess.run([sys.executable, "-c", script, path]).returncode == -signal.SIGKILL
    assert path.read_bytes() == before


@pytest.mark.parametrize("nameless", [True, False])
@POSIX_ONLY
def test_replacing_keeps_permissions_and_links(path, monkeypatch, nameless):
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    path.chmod(0o600)
    (link := path.with_name("link.npz")).symlink_to(path)
    build(POINTS, 2, device="cpu").save(link)
    assert (link.is_symlink(), load(path).depth, path.stat().st_mode & 0o777) == (True, 2, 0o600)
