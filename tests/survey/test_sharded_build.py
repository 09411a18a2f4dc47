"""What a sharded build survives, and what it leaves behind."""

import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
from support.dask_cluster import start_command, wait_for
from support.oracle import assert_same_tree

from octree_cli import build, load, read_points
from octree_cli.bench import synthetic
from octree_cli.runtime import memory
from octree_cli.survey import stages
from octree_cli.survey.workspace import claiming

LOCAL = "--scheduler local --workers 2 --memory-limit 2GB"


def shards_in(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).glob("shards-*/points-*.npz")}


def contents(folder):
    return sorted(path.name.split("-")[0] for path in Path(folder).iterdir())


@pytest.fixture
def survey(octree):
    np.save("survey.npy", points := synthetic.cloud("station", 300_000))
    return points


def test_a_local_cluster_is_on_loopback_and_survives_a_killed_worker(survey):
    run = start_command(f"build survey.npy --leaf-size 16 --shard-points 2000 {LOCAL}")
    wait_for(lambda: len(shards_in("out.octree")) > 10)
    family = [client := psutil.Process(run.pid), *client.children(recursive=True)]
    listening = [c for p in family for c in p.net_connections() if c.status == psutil.CONN_LISTEN]
    workers = [process for process in family if "spawn_main" in " ".join(process.cmdline())]
    workers[0].kill()
    assert not Path("out.octree/index.npz").exists()
    _, notes = run.communicate()

    assert run.returncode == 0, notes
    assert [line[8:11] for line in notes.splitlines()] == ["1/5", "2/5", "3/5", "4/5", "5/5"]
    assert len(workers) == 2
    assert {connection.laddr.ip for connection in listening} == {"127.0.0.1"}
    assert contents("out.octree") == ["index.npz", "shards"]
    assert_same_tree(load("out.octree"), build(survey, leaf_size=16))


@pytest.mark.skipif(os.name == "nt", reason="needs process groups")
@pytest.mark.parametrize("stop", [signal.SIGINT, getattr(signal, "SIGKILL", None)])
def test_a_stopped_build_spares_the_earlier_tree_and_is_resumed(survey, octree, scheduler, stop):
    assert octree(f"build torus.ply -d 3 -o s.octree --scheduler {scheduler}").code == 0
    earlier = shards_in("s.octree")
    line = (
        f"build survey.npy --leaf-size 16 --shard-points 2000 -o s.octree --scheduler {scheduler}"
    )
    run = start_command(line)
    wait_for(lambda: len(shards_in("s.octree")) > 20)
    os.killpg(run.pid, stop)
    assert "Traceback" not in run.communicate()[1]
    assert load("s.octree", check=True).depth == 3
    finished = shards_in("s.octree").items() - earlier.items()

    (summary,) = octree(f"{line} --json").records
    assert summary["reused"] >= len(finished) >= 20
    assert finished <= shards_in("s.octree").items()
    assert contents("s.octree") == ["index.npz", "shards"]
    assert_same_tree(load("s.octree"), build(survey, leaf_size=16))


def test_shards_are_reused_unless_an_input_changed(octree, scheduler):
    line = f"build trefoil.xyz -d 5 --shard-points 900 --json --scheduler {scheduler}"
    assert octree(line).records[0]["reused"] == 0
    built = shards_in("out.octree")
    assert octree(line).records[0]["reused"] == len(built) == 5
    assert shards_in("out.octree") == built

    (lost := min(built)).unlink()
    assert lost.name in octree("info out.octree --check").err
    assert octree(line).records[0]["reused"] == 4
    assert octree("info out.octree --check").code == 0

    tile, status = Path("trefoil.xyz"), Path("trefoil.xyz").stat()
    tile.write_text(tile.read_text().replace("1", "2"))
    os.utime(tile, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert octree(line).records[0]["reused"] == 0
    assert_same_tree(load("out.octree"), build(read_points(tile), 5))
    assert contents("out.octree") == ["index.npz", "shards"]


def test_a_bad_tile_is_named_and_nothing_is_left_of_the_build(octree, scheduler):
    Path("cut.laz").write_bytes(Path("house.laz").read_bytes()[:30_000])
    line = f"build house.laz cut.laz torus.ply --scheduler {scheduler}"
    outcome = octree(line)
    assert outcome.code == 1
    assert "cut.laz: cut short" in outcome.err
    assert not Path("out.octree").exists()

    assert octree(f"build torus.ply -d 3 --scheduler {scheduler}").code == 0
    assert octree(line).code == 1
    assert contents("out.octree") == ["index.npz", "shards"]
    assert load("out.octree", check=True).depth == 3


def test_an_unfinished_folder_is_no_tree(octree, scheduler, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(stages, "write_index", interrupt)
    assert octree(f"build torus.ply -d 3 --scheduler {scheduler}").code == 130
    assert "did not finish" in octree("info out.octree").err


def test_a_tree_too_large_for_the_disk_is_refused(octree, scheduler, monkeypatch):
    usage = stages.shutil.disk_usage(".")
    monkeypatch.setattr(stages.shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    outcome = octree(f"build torus.ply -d 12 --scheduler {scheduler}")
    assert "but the disk has 1 MB free; a lower depth" in outcome.err
    assert not Path("out.octree").exists()


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("torus.ply -o . --scheduler local", 1, "holds other files"),
        ("torus.ply -o out.npz --scheduler local", 1, "this is a file"),
        ("- --scheduler local", 1, "not a pipe"),
        ("absent.laz --scheduler local", 1, "absent.laz: No such file"),
        ("torus.ply --scheduler local --memory-limit 100MB", 1, "needs at least"),
        ("torus.ply --scheduler local --memory-limit lots", 2, "not a size"),
        ("torus.ply --scheduler nonsense://", 1, "no Dask scheduler"),
        ("torus.ply --workers 2", 2, "needs --scheduler local"),
        ("torus.ply --shard-points 1M", 2, "needs --scheduler"),
    ],
)
def test_refusals_change_nothing(octree, arguments, code, message):
    before = sorted(Path().rglob("*"))
    outcome = octree(f"build {arguments}")
    assert (outcome.code, sorted(Path().rglob("*"))) == (code, before)
    assert message in outcome.err


def test_two_builds_cannot_share_a_folder(octree):
    with claiming("out.octree"):
        run = start_command(f"build torus.ply {LOCAL}")
        assert "another command" in run.communicate()[1]


def test_an_output_cannot_replace_part_of_the_tree(octree, scheduler):
    assert octree(f"build torus.ply -d 3 --scheduler {scheduler}").code == 0
    assert octree("knn out.octree -k 1 --point 0 0 0 -o out.octree/index.npz").code == 2
    assert load("out.octree", check=True).depth == 3


def test_the_refusal_on_one_machine_names_the_way_out(octree, monkeypatch):
    monkeypatch.setattr(memory, "available", lambda: 10**7)
    assert "--scheduler local" in octree("build house.laz -d 21 --device cpu").err
