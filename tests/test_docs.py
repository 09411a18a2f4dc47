"""The examples in the README and the manual run, and the recipes give the right results."""

import os
import re
import shlex
import subprocess
import sys
from fnmatch import fnmatch
from pathlib import Path

import laspy
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from octree_cli import distance, read, read_mesh, read_points

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```(sh|python)\n(.*?)```", re.S)
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RECIPES, INPUTS = ROOT / "docs" / "recipes.md", ROOT / "sample_data" / "recipes"
WITH_EXAMPLES = [p for p in PAGES if p != RECIPES and EXAMPLE.search(p.read_text("utf-8"))]


def run_examples(text, folder):
    (folder / "sample_data").symlink_to(ROOT / "sample_data")
    examples = [block for block in EXAMPLE.findall(text) if "pip install" not in block[1]]
    assert examples
    octree = f'set -eo pipefail; octree() {{ {shlex.quote(sys.executable)} -m octree_cli "$@"; }}\n'
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    for language, code in examples:
        command = (
            ["bash", "-c", octree + code] if language == "sh" else [sys.executable, "-c", code]
        )
        run = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert run.returncode == 0, code + run.stderr
    ignored = [line.strip("/") for line in (ROOT / ".gitignore").read_text("utf-8").splitlines()]
    written = {path.name for path in folder.iterdir()} - {"sample_data"}
    assert not [name for name in written if not any(fnmatch(name, own) for own in ignored)]


@pytest.mark.parametrize("page", WITH_EXAMPLES, ids=lambda page: page.name)
def test_examples_run(page, tmp_path):
    run_examples(page.read_text("utf-8"), tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_page_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^#)]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
            assert anchor in [heading.lower().replace(" ", "-") for heading in headings]


@pytest.fixture
def recipe(tmp_path, in_a_folder):
    """Runs the recipe that has some words in its heading, in the current folder."""
    sections = RECIPES.read_text("utf-8").split("\n## ")[1:]
    assert len(sections) == 4  # each has a test below

    def run(words):
        (section,) = [section for section in sections if words in section.splitlines()[0]]
        run_examples(section, tmp_path)

    return run


def test_recipe_for_copc_keeps_exactly_the_real_points(recipe):
    recipe("cleaned COPC")
    tiles = np.concatenate([laspy.read(tile).points.array for tile in INPUTS.glob("tiles/*")])
    survey, noise = laspy.read("survey.copc.laz"), laspy.read("noise.laz")
    is_real = tiles["classification"] != 1
    assert (len(survey), len(noise)) == (20_000, 40)
    np.testing.assert_array_equal(np.sort(survey.points.array), np.sort(tiles[is_real]))
    np.testing.assert_array_equal(np.sort(noise.points.array), np.sort(tiles[~is_real]))
    assert survey.header.parse_crs().to_epsg() == 25832
    copclib = pytest.importorskip("copclib")
    assert copclib.FileReader("survey.copc.laz").ValidateSpatialBounds()


def test_recipe_for_a_mesh_is_closed_and_finds_the_dent(recipe):
    recipe("to a mesh")
    dent = (28.28, -28.28, 10.6)

    def from_dent(points):
        return np.linalg.norm(points - dent, axis=1)

    part = read_mesh("part.ply")
    assert part.is_watertight
    assert len(part.faces) == 2 * len(part.vertices)  # as for one piece with one hole through it
    off_the_model = distance(part.vertices, read_mesh(INPUTS / "model.ply"))
    assert off_the_model[from_dent(part.vertices) > 15].max() < 0.4

    scan = read("deviation.ply")
    deviation, away = scan["distance"], from_dent(scan.points)
    assert len(scan) == 15_000
    assert deviation.min() == pytest.approx(-1.5, abs=0.15) and away[deviation.argmin()] < 3
    assert abs(deviation[away > 15]).max() < 0.3
    assert Path("deviation.png").exists()


def test_recipe_for_a_change_map_finds_the_heap_and_the_trench(recipe):
    recipe("change map")
    ground = read("change.laz")
    east, north = ground["x"] - 512_000, ground["y"] - 5_403_000
    from_heap = np.hypot(east - 12, north - 6)
    heap, trench = from_heap < 1, (abs(north - 32) < 0.7) & (east > 17)
    unchanged = (from_heap > 8) & ((abs(north - 32) > 3.5) | (east < 13))
    assert set(ground["classification"]) == {2}
    for place, made in ((heap, 0.27), (trench, -0.15), (unchanged, 0)):
        np.testing.assert_allclose(ground["change"][place], made, atol=0.04)
        assert ground["significant"][place].mean() == pytest.approx(float(made != 0), abs=0.01)
    assert Path("change.png").exists()


def test_recipe_for_a_sparse_convolution_equals_a_dense_one(recipe):
    recipe("sparse convolution")
    kernel = np.random.default_rng(0).normal(size=(3, 3, 3, 3, 8))
    for name in ("ball", "knot", "torus"):
        points = read_points(INPUTS / "shapes" / f"{name}.ply").astype(np.float64)
        scaled = (points - points.min(axis=0)) / np.ptp(points, axis=0).max()
        cells = tuple(np.minimum(scaled * 32, 31).astype(int).T)
        sums, counts = np.zeros((32, 32, 32, 3)), np.zeros((32, 32, 32, 1))
        np.add.at(sums, cells, points)
        np.add.at(counts, cells, 1)
        grid = np.pad(sums / np.maximum(counts, 1), [(1, 1)] * 3 + [(0, 0)])
        windows = sliding_window_view(grid, (3, 3, 3), axis=(0, 1, 2))
        dense = np.einsum("xyziabc,abcio->xyzo", windows, kernel)
        np.testing.assert_allclose(np.load(f"{name}_features.npy"), dense[cells], atol=1e-4)
