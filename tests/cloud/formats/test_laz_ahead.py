"""The first points of a LAZ file, decoded by another process."""

import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from octree_cli import Cloud, DataError
from octree_cli.bench import synthetic
from octree_cli.cloud.formats import laz, laz_ahead
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.source import Part
from octree_cli.runtime import parallel, start_up

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it needs /dev/shm")

COUNT, BATCH, IN_CHUNKS = 120_000, 50_000, Part(chunk_rows=35_000)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("laz")
    fields = {"withheld": np.arange(COUNT) % 7 == 0, "gps_time": np.arange(COUNT) / 3}
    for name in "a.laz", "a.copc.laz":
        Cloud(synthetic.cloud("terrain", COUNT), fields).write(folder / name)
    return folder


@pytest.fixture
def calls(monkeypatch):
    """Each start of the engine, and each point from which this process decodes."""
    calls, usual = [], laz.decompressing
    monkeypatch.setattr(laz, "decompressing", lambda *own: calls.append(own[2]) or usual(*own))
    monkeypatch.setattr(laz_ahead, "_FEWEST_POINTS", 1)
    monkeypatch.setattr(laz_ahead, "BATCH", BATCH)
    monkeypatch.setattr(laz_ahead, "STREAMED", IN_CHUNKS)
    monkeypatch.setattr(parallel, "THREADS", max(2, parallel.THREADS))
    start_up.offer(lambda: calls.append("start"))
    return calls


def assert_reads_as_usual(path, with_fields=True, part=IN_CHUNKS):
    found = list(CloudFile(path).chunks(with_fields, part))
    expected = CloudFile(path).read(with_fields)
    np.testing.assert_array_equal(np.concatenate([own.points for own in found]), expected.points)
    if with_fields:
        rows = np.concatenate([own.las.rows for own in found])
        np.testing.assert_array_equal(rows, expected.las.rows)


@pytest.mark.parametrize("with_fields", [False, True])
@pytest.mark.parametrize("part", [Part(), IN_CHUNKS], ids=["whole", "in chunks"])
@pytest.mark.parametrize(
    ("name", "most", "steps"),
    [
        ("a.laz", COUNT, ["start"]),
        ("a.laz", 70_001, ["start", 70_001]),
        ("a.copc.laz", COUNT, ["start"]),
        ("a.copc.laz", 70_001, [0]),
    ],
)
def test_the_points_are_the_same(folder, calls, monkeypatch, with_fields, part, name, most, steps):
    monkeypatch.setattr(laz_ahead, "_MOST_POINTS", most)
    assert_reads_as_usual(folder / name, with_fields, part)
    assert calls == [*steps, 0]


@pytest.mark.parametrize("name", ["a.laz", "a.copc.laz"])
@pytest.mark.parametrize("batches", [0, 1])
def test_a_child_that_dies_leaves_the_rest(folder, calls, monkeypatch, tmp_path, name, batches):
    dying = laz_ahead._SCRIPT.read_text().replace(
        "range(0, len(rows),", f"range(0, {batches} * batch_bytes,"
    )
    (tmp_path / "dying.py").write_text(dying + "\nsys.exit(1)")
    monkeypatch.setattr(laz_ahead, "_SCRIPT", tmp_path / "dying.py")
    assert_reads_as_usual(folder / name)
    assert calls == ["start", batches * BATCH, 0]


def test_without_shared_memory_there_is_no_child(folder, calls, monkeypatch, tmp_path):
    monkeypatch.setattr(laz_ahead, "_IN_MEMORY", tmp_path / "missing")
    assert_reads_as_usual(folder / "a.laz")
    assert calls == [0, 0]


def test_damage_gets_the_usual_message(folder, calls, tmp_path):
    data = bytearray((folder / "a.laz").read_bytes())
    data[len(data) // 2 : len(data) // 2 + 4000] = b"\xff" * 4000
    (tmp_path / "a.laz").write_bytes(data)
    messages = set()
    for _ in range(2):
        with pytest.raises(DataError) as raised:
            CloudFile(tmp_path / "a.laz").read()
        messages.add(str(raised.value))
    assert calls == ["start", BATCH, 0] and len(messages) == 1


def test_an_interrupt_leaves_no_child(folder, calls):
    def interrupt():
        calls.extend(set(psutil.Process().children()) - before)
        raise KeyboardInterrupt

    before = set(psutil.Process().children())
    start_up.offer(interrupt)
    with pytest.raises(KeyboardInterrupt):
        CloudFile(folder / "a.laz").read()
    (child,) = calls
    assert not child.is_running()


def test_a_command_offers_the_start_of_its_engine(octree, folder, calls):
    assert octree(f"build {folder / 'a.laz'} -d 5 -o ahead.npz").code == 0
    assert calls == []
    assert octree(f"convert {folder / 'a.laz'} -o a.las").code == 0
    assert octree("build a.las -d 5 -o usual.npz").code == 0
    assert Path("ahead.npz").read_bytes() == Path("usual.npz").read_bytes()
