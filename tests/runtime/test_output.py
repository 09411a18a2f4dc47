"""Outputs and locks where, as on Windows, a file in use cannot be replaced or removed."""

import os
from pathlib import Path

import numpy as np
import psutil
import pytest

from octree_cli import build, load


@pytest.fixture
def windows_rules(monkeypatch):
    """On Windows itself, the real ones hold."""

    def refusing(call, place):
        def guarded(*paths, **options):
            process = psutil.Process()
            in_use = {used.path for used in (*process.open_files(), *process.memory_maps())}
            if os.path.realpath(paths[place]) in in_use:
                raise PermissionError(13, "in use", os.fspath(paths[place]))
            return call(*paths, **options)

        return guarded

    if os.name != "nt":
        monkeypatch.setattr(os, "replace", refusing(os.replace, 1))
        monkeypatch.setattr(os, "unlink", refusing(os.unlink, 0))


@pytest.mark.parametrize("count", [9, 9000])
def test_a_tree_in_use_can_be_replaced(windows_rules, tmp_path, count):
    points = np.random.default_rng(0).random((count, 3))
    build(points, 4).save(path := tmp_path / "tree.npz")
    old = load(path)
    mapped = old.points
    old.save(path, compress=True)
    build(points[:5], 2).save(path)
    assert len(load(path, check=True).points) == 5
    np.testing.assert_array_equal(mapped, points[old.point_index])


def test_a_sharded_tree_is_built_and_replaced(octree, scheduler, windows_rules):
    for depth in (3, 4):
        assert octree(f"build torus.ply -d {depth} -o tree --scheduler {scheduler}").code == 0
        assert load("tree", check=True).depth == depth
        assert [path.name[:6] for path in sorted(Path("tree").iterdir())] == ["index.", "shards"]
