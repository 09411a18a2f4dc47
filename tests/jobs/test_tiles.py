"""Tiles get what the merged cloud gets, record for record: in one process and on real workers."""

import json
import re
import signal
from pathlib import Path

import laspy
import numpy as np
import psutil
import pytest
from support.clouds import CLOUDS, UTM
from support.dask_cluster import start_command, wait_for
from support.las_files import tile
from support.surveys import uneven_points, write_tiles

from octree_cli import Cloud, read
from octree_cli.bench import synthetic
from octree_cli.jobs.tiled import scratch

JOBS = [
    "convert --where 'classification == 1,2'",
    "convert --crs EPSG:25832 --to-crs EPSG:25833",
    "crop --polygon 'POLYGON ((512000 5403000, 512100 5403000, 512000 5403070, 512000 5403000))'",
    "denoise --std 0.1",
    "denoise -k 1500 --mark",
    "denoise -r 0.5 --min-neighbours 4",
    "thin --cell-size 3",
    "thin --cell-size 0.7 --centroid",
    "thin --level 5",
    "thin --spacing 1.5",
    "normals",
    "normals -k 7 --outward",
    "normals -r 1.5 --towards 512000 5403000 400",
    "features -k 12",
    "features -r 0.5 4",
    "features -k 9 --reference other",
    "features -r 3 --reference other",
    "cluster --cell-size 1",
    "cluster --cell-size 0.4 --min-points 3",
    "distance other --tolerance 1",
    "run --step denoise --step 'thin --cell-size 1 --centroid' --step 'crop --box 0 0 0 512090 "
    "inf inf' --step \"normals --where 'classification == 1'\"",
]


@pytest.fixture
def survey(octree):
    write_tiles("tiles", uneven_points())
    write_tiles("other", uneven_points(1)[::2] + (7, 0, 0.3))
    return octree


@pytest.fixture
def on_dask(scheduler):
    return f"--scheduler {scheduler} --shard-points 700"


def names_in(folder):
    return sorted(path.name for path in Path(folder).iterdir())


def summary_of(octree, job, sources, options):
    name, _, own = job.partition(" ")
    code, out, err = octree(f"{name} {sources} {own} {options} --json")
    assert code in (0, 3), err
    varying = "output", "bytes", "seconds", "files", "engine"
    return {"code": code} | {key: v for key, v in json.loads(out).items() if key not in varying}


def assert_same_records(found, expected, job=""):
    """Only sums over a radius depend on their order, in the last digit."""
    assert found.fields == expected.fields
    np.testing.assert_array_equal(found.points, expected.points)
    for name in expected.fields:
        if " -r " in job and expected[name].dtype == np.float32:
            np.testing.assert_allclose(found[name], expected[name], 1e-6, 1e-7, err_msg=name)
        else:
            np.testing.assert_array_equal(found[name], expected[name], name, strict=True)


def assert_as_merged(octree, job, sources, options, out, merged="whole.laz"):
    device = options[options.index("--device") :] if "--device" in options else ""
    expected = summary_of(octree, job, sources, f"-o {merged} {device}")
    found = summary_of(octree, job, sources, f"-o {out} {options}")
    assert found.pop("steps", None) == expected.pop("steps", None)
    assert found == expected or found == pytest.approx(expected, rel=1e-12)
    assert_same_records(read(out), read(merged), job)
    assert not list(Path().glob("**/*.octree-work"))


@pytest.mark.parametrize("job", JOBS)
def test_tiles_hold_what_the_merged_cloud_gets(survey, on_dask, device, job):
    for out, options in (("here/", ""), ("there/", on_dask)):
        assert_as_merged(survey, job, "tiles", f"{options} --device {device}", out)
        for source in Path("tiles").iterdir():
            assert set(read(Path(out, source.name))["gps_time"]) <= set(read(source)["gps_time"])


@pytest.mark.parametrize("job", ["denoise", "normals --outward", "cluster --cell-size 0.05"])
def test_one_shuffled_file_with_strays_and_holes(octree, on_dask, job):
    points = np.vstack([synthetic.cloud("station", 6000), np.full((3, 3), -9e9, np.float32)])
    points[::97] = np.nan
    Cloud(points, {"note": [f"p{row}" for row in range(len(points))]}).write("in.csv")
    Cloud(points).write("in.ply")
    for suffix in ("ply", "csv"):
        assert_as_merged(octree, job, f"in.{suffix}", on_dask, f"out.{suffix}", f"all.{suffix}")


@pytest.mark.parametrize(
    "job", ["denoise", "normals", "features -r 2", "thin --cell-size 2", "cluster --cell-size 1"]
)
def test_degrees_are_measured_as_in_the_whole(octree, on_dask, job):
    points = (uneven_points() - UTM) * (1e-5, 1e-5, 1) + (9.4995, 48, 300)
    Cloud(points, crs="EPSG:4326").write("in.ply")
    assert_as_merged(octree, job, "in.ply", on_dask, "out.ply", "all.ply")


@pytest.mark.parametrize("sharded", [False, True])
@pytest.mark.parametrize("job", ["denoise", "thin --level 4", "convert", "distance tree"])
def test_a_tree_is_a_source_like_any_other(survey, on_dask, sharded, job):
    assert survey(f"build tiles --fields --cell-size 2 -o tree {on_dask * sharded}").code == 0
    assert_as_merged(survey, job, "tree", on_dask, "out.laz")


@pytest.mark.parametrize("count", [0, 1, 2, 20])
@pytest.mark.parametrize(
    "job", ["denoise", "normals", "distance model.laz", "cluster --cell-size 9"]
)
def test_hardly_any_points(survey, scheduler, count, job):
    read("tiles/0.laz")[1 : 1 + count].write("few.laz")
    read("tiles/1.laz")[:9].write("model.laz")
    assert_as_merged(survey, job, "few.laz", f"--scheduler {scheduler} --shard-points 3", "out/")


@pytest.fixture
def little_room(monkeypatch):
    monkeypatch.setattr(scratch.Cluster, "fitting", lambda *_: 1400)


@pytest.mark.parametrize(
    "job", ["normals -k 40", "features -r 1 --reference sparse.laz", "distance tiles"]
)
def test_halos_that_do_not_fit_are_narrowed_or_divided(survey, on_dask, little_room, job):
    assert survey("thin tiles --cell-size 0.3 -o sparse.laz").code == 0
    assert_as_merged(survey, job, "other", on_dask, "out/")


def test_a_radius_that_cannot_fit_is_refused(survey, on_dask, little_room):
    code, _, err = survey(f"normals tiles -r 50 -o out/ {on_dask}")
    assert code == 1 and "that a worker has room for" in err and not list(Path().glob("out/*.laz"))


@pytest.mark.parametrize("uses_dask", [False, True])
def test_each_output_keeps_the_format_and_layout_of_its_input(octree, on_dask, uses_dask):
    Path("in").mkdir()
    sources = tile("in/a.las", point_format=1), tile("in/b.LAZ", scale=0.001, seed=1, height=2.5)
    read("in/a.las").write("in/c.copc.laz")
    Cloud(UTM + np.eye(3), {"label": [1, 2, 3]}).write("in/d.v2.ply")
    line = f"denoise in --std 0.5 {on_dask * uses_dask}"
    (summary,) = octree(f"{line} -o out/ --removed noise/ --json").records
    assert names_in("out") == names_in("noise") == names_in("in")
    assert summary["files"] == 4 and len(read("noise")) == summary["removed"] > 0
    assert summary["bytes"] == sum(path.stat().st_size for path in Path("out").iterdir())
    for name, source in zip(("a.las", "b.LAZ"), sources, strict=True):
        header = laspy.read(f"out/{name}").header
        assert header.point_format == source.point_format
        assert header.scales.tolist() == source.header.scales.tolist()
    assert read("out/d.v2.ply").fields == ["label"]
    assert laspy.CopcReader.open("out/c.copc.laz").header.point_format.id == 6

    assert octree(f"{line} -o out --format csv --removed noise.laz").code == 0
    assert sorted(map(str, Path().glob("out/*.csv"))) == [
        str(Path("out", name)) for name in ("a.csv", "b.csv", "c.csv", "d.v2.csv")
    ]
    assert len(read("noise.laz")) == summary["removed"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("tiles -o tiles/", "0.laz: the output is also an input"),
        ("tiles/1.laz other/1.laz -o out/", "would both become"),
        ("tiles/1.laz scan.pts -o out/", "scan.pts: that format is not written"),
        ("out.npz -o out/", "choose one with --format"),
        ("tiles -o out.laz --format ply", "--format is for a folder"),
        ("tiles -o out.laz --removed noise/", "only if the output is one"),
        ("tiles -o out/ --removed out/", "two outputs cannot be the same"),
        ("- -o out/", "standard input has none"),
        ("tiles -o out/ --workers 2", "--workers needs --scheduler local"),
        ("tiles -o trefoil.xyz/", "trefoil.xyz"),
    ],
)
def test_refusals_come_before_any_work(survey, line, cause):
    Path("scan.pts").write_text("1\n0 0 0\n")
    before = {path: path.stat().st_mtime_ns for path in Path().glob("**/*")}
    code, _, err = survey(f"denoise {line}")
    assert code and cause in err
    assert {path: path.stat().st_mtime_ns for path in Path().glob("**/*")} == before


@pytest.mark.parametrize("uses_dask", [False, True])
def test_a_bad_tile_is_named_and_nothing_is_left(survey, on_dask, uses_dask):
    Path("tiles/9.xyz").write_text("1 2 3\n4 5 6\n7 eight\n")
    code, _, err = survey(f"denoise tiles -o out/ {on_dask * uses_dask}")
    assert code == 1 and "9.xyz" in err and not Path("out").exists()


def test_a_job_that_does_not_fit_names_the_scheduler(survey, monkeypatch):
    monkeypatch.setattr("octree_cli.runtime.memory._WORTH_CHECKING", 0)
    monkeypatch.setattr("octree_cli.runtime.memory.available", lambda: 50_000)
    code, _, err = survey("normals tiles -o out/ --device cpu")
    assert code == 1 and "--scheduler local does the job in parts" in err


@pytest.mark.parametrize("stop", ["parts1-values1", "apply0", "apply1", "output0"])
def test_the_same_command_goes_on_from_finished_work(survey, on_dask, monkeypatch, caplog, stop):
    line, run = "run tiles --step denoise --step normals", scratch.Scratch.run

    def interrupted(self, name, *others, **named):
        results = run(self, name, *others, **named)
        if name == stop:
            raise KeyboardInterrupt
        return results

    with monkeypatch.context() as patched:
        patched.setattr(scratch.Scratch, "run", interrupted)
        assert survey(f"{line} -o out/ {on_dask}").code == 130
    assert ".octree-work" in names_in("out")
    Path("out/3.laz").unlink(missing_ok=True)
    with caplog.at_level("INFO", "octree_cli"):
        assert_as_merged(survey, "run --step denoise --step normals", "tiles", on_dask, "out/")
    assert "reading: 0 tasks" in caplog.text
    assert len(re.findall("measuring: [1-9]", caplog.text)) == (stop == "apply0")


def test_a_killed_worker_costs_only_a_retry(octree):
    np.save("survey.npy", synthetic.cloud("station", 100_000))
    options = "--scheduler local --workers 2 --shard-points 5000 --device cpu"
    run = start_command(f"denoise survey.npy -o out/ {options}")
    wait_for(lambda: len(list(Path().glob("out/.octree-work/*/parts0/values-1-*"))) > 2)
    family = psutil.Process(run.pid).children(recursive=True)
    next(p for p in family if "spawn_main" in " ".join(p.cmdline())).send_signal(signal.SIGKILL)
    _, err = run.communicate()
    assert run.returncode == 0, err
    assert octree("denoise survey.npy -o whole.npy --device cpu").code == 0
    assert Path("out/survey.npy").read_bytes() == Path("whole.npy").read_bytes()


@pytest.mark.parametrize("shape", sorted(CLOUDS.keys() - {"denormal", "huge"}))
def test_awkward_clouds_in_small_parts(octree, scheduler, shape):
    random = np.random.default_rng(0)
    Cloud(CLOUDS[shape](random, 300).astype(random.choice([*"fd"]))).write("in.ply")
    Cloud(CLOUDS[shape](random, 200)).write("model.ply")
    for job in (
        "denoise -k 5 --std 0.3",
        "normals -k 6",
        "thin --spacing 0.125",
        "cluster --cell-size 0.125",
        "distance model.ply",
    ):
        options = f"--scheduler {scheduler} --shard-points 80"
        assert_as_merged(octree, job, "in.ply", options, "out.ply", "all.ply")
