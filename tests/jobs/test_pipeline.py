"""Jobs on several inputs and in a row."""

from pathlib import Path

import laspy
import numpy as np
import pytest
from support.clouds import UTM
from support.las_files import tile

from octree_cli import read
from octree_cli.cloud.formats.paths import WRITTEN_FORMATS
from octree_cli.jobs.denoise import Denoise

JOBS = [
    "convert",
    "crop --box 0 0 0 512020 inf inf",
    "denoise -k 8",
    "denoise --mark",
    "thin --cell-size 2 --centroid",
    "normals",
    "cluster --cell-size 1",
    "distance torus.ply --tolerance 1e9",
]


def command(job, sources):
    name, _, options = job.partition(" ")
    return f"{name} {sources} {options}"


@pytest.mark.parametrize("job", JOBS)
def test_tiles_give_what_their_whole_does(octree, small_chunks, job):
    house = read("house.laz")
    house[:9000].write("a.laz"), house[:0].write("b.laz"), house[9000:].write("c.las")
    (whole,) = octree(f"{command(job, 'house.laz')} -o whole.laz --json").records
    (tiles,) = octree(f"{command(job, 'a.laz b.laz c.las')} -o tiles.laz --json").records
    assert Path("tiles.laz").read_bytes() == Path("whole.laz").read_bytes()
    assert whole | {"output": 0, "seconds": 0} == tiles | {"output": 0, "seconds": 0}


@pytest.mark.parametrize("suffix", WRITTEN_FORMATS)
def test_an_empty_cloud_gives_an_empty_output(octree, suffix):
    for source in ("house.laz", "torus.ply"):
        assert octree(f"crop {source} --box 9 9 9 9 9 9 -o empty{suffix}").code == 0
        for job in JOBS:
            (summary,) = octree(f"{command(job, f'empty{suffix}')} -o a{suffix} --json").records
            assert summary["points"] == len(read(f"a{suffix}")) == 0
        assert "distance" in read(f"a{suffix}").fields


@pytest.mark.parametrize("suffix", [".laz", ".ply"])
@pytest.mark.parametrize(
    "steps",
    [
        ["denoise -k 12", "thin --cell-size 0.5", "normals"],
        ["thin --cell-size 0.7 --centroid", "normals -r 1.5", "cluster --cell-size 0.8"],
        ["denoise --mark", 'convert --where "classification != 7"', "distance house.laz"],
        [
            "convert --crs EPSG:25832 --to-crs EPSG:25833",
            "crop --box 0 0 301 inf inf inf",
            "normals",
        ],
        ["crop --box 0 0 0 512020 inf inf", "convert --where z>301"],
    ],
    ids=lambda steps: steps[0],
)
def test_run_equals_the_separate_commands(octree, device, small_chunks, steps, suffix):
    tile("other.laz", 900, 1, offsets=UTM + 0.5)
    octree(f"convert house.laz other.laz -o both{suffix}")
    sources = first = "house.laz other.laz" if suffix == ".laz" else "both.ply"
    summaries = []
    for number, step in enumerate(steps):
        on = "" if step.startswith(("convert", "crop")) else f"--device {device}"
        summaries += octree(f"{command(step, sources)} {on} -o {number}{suffix} --json").records
        sources = f"{number}{suffix}"
    listed = " ".join(f"--step '{step}'" for step in steps)
    (summary,) = octree(f"run {first} {listed} --device {device} -o run{suffix} --json").records
    assert Path(f"run{suffix}").read_bytes() == Path(sources).read_bytes()
    assert (summary["points"], summary["kept"]) == (20_900, len(read(sources)))
    for step, own, separate in zip(steps, summary["steps"], summaries, strict=True):
        assert own.pop("job") == step.split()[0] and own.items() <= separate.items()


@pytest.mark.parametrize(
    ("step", "code", "cause"),
    [
        ("smooth", 2, "--step 'smooth': a step starts with one of convert, crop"),
        ("", 2, "a step starts with"),
        ("thin", 2, "--step 'thin': give either --cell-size or --level"),
        ("normals -k 2", 2, "-k must be 3 to"),
        ("normals -o b.laz", 2, "No such option"),
        ('crop --polygon "a', 2, "no closing quotation"),
        ("denoise --removed a.laz", 2, "cannot be the same file"),
        ("distance absent.laz", 1, "absent.laz: No such file"),
        ("convert --where nx>0", 1, "there is no field 'nx'"),
        ("convert --to-crs EPSG:4326", 1, "none is declared"),
    ],
)
def test_every_step_is_checked_before_any_work(octree, monkeypatch, step, code, cause):
    worked, search = [], Denoise._near_enough
    monkeypatch.setattr(Denoise, "_near_enough", lambda *a: worked.append(1) or search(*a))
    outcome = octree(f"run house.laz --step denoise --step '{step}' -o a.laz")
    assert (outcome.code, worked, Path("a.laz").exists()) == (code, [], False)
    assert cause in outcome.err


def test_steps_have_their_side_outputs_and_exit_codes(octree):
    steps = "--step 'denoise --removed noise.csv' --step 'distance - --tolerance 1'"
    outcome = octree(f"run house.laz --where 'classification == 6' {steps} -o a.laz", "0 0 0\n")
    facts = dict(line.split("\t") for line in outcome.out.splitlines())
    assert outcome.code == 3
    assert int(facts["steps.1.removed"]) == len(read("noise.csv")) > 0
    assert int(facts["steps.2.over_tolerance"]) == len(read("a.laz")) == int(facts["kept"])


def test_standard_input_can_be_streamed_twice(octree, small_chunks):
    rows = "".join(f"{row / 4} 0 0\n" for row in range(2000)) + "0.000001 0 0\n"
    assert not octree("convert - -o a.las", rows).err
    np.testing.assert_allclose(read("a.las").points[:, 0], [*np.arange(2000) / 4, 1e-6], atol=1e-12)


def test_a_bad_later_tile_is_named_and_leaves_no_output(octree):
    Path("cut.laz").write_bytes(Path("house.laz").read_bytes()[:-999])
    outcome = octree("convert house.laz cut.laz -o a.laz")
    assert outcome.err.startswith("octree: cut.laz: cut short") and not Path("a.laz").exists()


@pytest.mark.parametrize("source", ["house.laz", "old.las", "torus.ply"])
def test_marking_keeps_every_point_and_classes_the_outliers(octree, source):
    tile("old.las", 500, 1, classification=2, key_point=1)
    (removing,) = octree(f"denoise {source} -o kept.las --json").records
    (marking,) = octree(f"denoise {source} --mark -o marked.las --json").records
    marked = laspy.read("marked.las")
    assert (marking["kept"], marking["marked"]) == (removing["points"], removing["removed"])
    assert (marked.classification == 7).sum() == marking["marked"] > 0
    assert not list(marked.point_format.extra_dimension_names)
    np.testing.assert_allclose(
        marked.xyz[marked.classification != 7], laspy.read("kept.las").xyz, atol=1e-8
    )
    if source != "torus.ply":
        assert (
            marked.points.array[marked.classification != 7].tobytes()
            == laspy.read("kept.las").points.array.tobytes()
        )
