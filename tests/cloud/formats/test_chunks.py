"""A file gives the same whether it is read and written whole or in chunks."""

import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.las_files import tile

from octree_cli import Cloud, read
from octree_cli.cloud.formats.paths import WRITTEN_FORMATS
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.source import Part

pytestmark = pytest.mark.usefixtures("in_a_folder")


def assert_chunks_equal_the_whole(name, rows):
    whole, file = read(name), CloudFile(name)
    chunks = [file.head(), *file.chunks(part=Part(chunk_rows=rows))]
    for chunk in chunks:
        assert [(n, chunk[n].dtype) for n in chunk.fields] == [
            (n, whole[n].dtype) for n in whole.fields
        ]
    for field in ("x", *whole.fields):
        np.testing.assert_array_equal(np.concatenate([c[field] for c in chunks]), whole[field])


VALUES = ["", "1", "200", "70000", "-3", "0.5", "007", "oak", str(2**62), str(2**64)]


@settings(max_examples=150)
@given(
    columns=st.lists(
        st.lists(st.sampled_from(VALUES), min_size=3, max_size=3), min_size=1, max_size=3
    ),
    is_ply=st.booleans(),
)
def test_text_columns_have_the_types_of_the_whole_file(monkeypatch, columns, is_ply):
    monkeypatch.setattr("octree_cli.cloud.formats.text.fields.BATCH", 2)
    rows = [["1.5", "2", "3", *values] for values in zip(*columns, strict=True) for _ in "12"]
    names = ["x", "y", "z", *"abc"[: len(columns)]]
    lines = [",".join(row) for row in (names, *rows)]
    if is_ply:
        header = [
            "ply",
            "format ascii 1.0",
            "element vertex 6",
            *(f"property short {n}" for n in names),
        ]
        lines = [*header, "end_header", *(" ".join(value or "0" for value in row) for row in rows)]
    Path("cloud").write_text("\n".join(lines))
    assert_chunks_equal_the_whole("cloud", 2)


@pytest.mark.parametrize(
    "content",
    ["1.5 2 3 0 0 0\n" * 4 + "1.5 2 3 90 80 70\n", "1.5 2 3 oak\n" * 4 + "1.5 2 3 old oak\n"],
)
def test_names_and_late_columns_are_those_of_the_whole_file(monkeypatch, content):
    monkeypatch.setattr("octree_cli.cloud.formats.text.fields.BATCH", 2)
    Path("a.xyz").write_text(content)
    assert_chunks_equal_the_whole("a.xyz", 2)


def test_e57_scans_with_different_fields():
    pye57 = pytest.importorskip("pye57")
    axes = {f"cartesian{axis}": np.arange(3.0) for axis in "XYZ"}
    colours = {f"color{name}": np.uint8([1, 2, 3]) for name in ("Red", "Green", "Blue")}
    with pye57.E57("a.e57", mode="w") as file:
        file.write_scan_raw(axes | colours)
        file.write_scan_raw(axes | colours | {"intensity": np.float32([0.5, 0.25, 1])})
    assert_chunks_equal_the_whole("a.e57", 2)
    assert read("a.e57")["red"].dtype == np.uint8


@pytest.mark.parametrize("suffix", WRITTEN_FORMATS)
@pytest.mark.parametrize("surprise", ["none", "far", "fine", "colour", "class", "large", "label"])
def test_a_late_value_that_changes_the_layout(octree, small_chunks, suffix, surprise):
    fields = {name: np.full(3000, 40) for name in ("red", "green", "blue", "classification", "n")}
    cloud = Cloud(np.arange(9000).reshape(-1, 3) / 4, fields | {"label": "a"})
    changes = {
        "none": ("n", 40),
        "far": ("x", 1e8),
        "fine": ("y", 1.00001),
        "colour": ("red", 999),
        "class": ("classification", 999),
        "large": ("n", 2**40),
        "label": ("label", "a longer one"),
    }
    name, value = changes[surprise]
    cloud[name][2500] = value
    cloud.write("source.npy")
    assert octree(f"convert source.npy -o streamed{suffix} --json").records[0]["kept"] == 3000
    read("source.npy").write(f"whole{suffix}")
    assert Path(f"streamed{suffix}").read_bytes() == Path(f"whole{suffix}").read_bytes()


@pytest.mark.parametrize(
    ("source", "out"),
    [("a.laz", "b.laz"), ("a.las", "b.ply"), ("a.ply", "b.las"), ("a.csv", "b.npy")],
)
@pytest.mark.parametrize("job", ["convert", "crop --box 0 0 0 inf inf 330"])
def test_memory_does_not_grow_with_the_file(octree, small_chunks, monkeypatch, job, source, out):
    monkeypatch.setattr("octree_cli.cloud.formats.writers.counted._PIECE", 1 << 16)
    monkeypatch.setattr("octree_cli.cloud.formats.text.rows.CHUNK", 1 << 16)
    peaks = []
    for count in (3000, 3000, 30_000):  # the first run imports modules
        tile("tile.las", count)
        read("tile.las").write(source)
        tracemalloc.start()
        assert octree(f"{job} {source} -o {out}").code == 0
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 27_000 * 12  # half of what the coordinates alone would take
