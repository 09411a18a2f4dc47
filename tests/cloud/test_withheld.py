"""LAS defines withheld points as deleted. They are carried along, but never measured."""

import laspy
import numpy as np
import pytest
from support.las_files import tile

import octree_cli

WITHHELD = np.arange(50) % 10 == 3


@pytest.fixture(params=[(1, "las"), (3, "laz"), (6, "las"), (7, "laz")], ids=str)
def name(request, octree):
    point_format, suffix = request.param
    tile(f"in.{suffix}", point_format=point_format, withheld=WITHHELD, synthetic=1, key_point=1)
    return f"in.{suffix}"


def test_they_are_rows_that_are_not_finite(octree, name):
    np.testing.assert_array_equal(np.isnan(octree_cli.read_points(name)[:, 0]), WITHHELD)
    for line in ["info", "build", "build --where 'z > 0'", "thin --cell-size 1e-3 -o out.las"]:
        (summary,) = octree(f"{line} {name} --json").records
        assert (summary["points"], summary["dropped"]) == (45, 5)
    assert len(laspy.read("out.las")) == 45
    for cloud in (octree_cli.read(name), octree_cli.read([name, "torus.ply"])[:50]):
        assert len(octree_cli.denoise(cloud, r=99)) == len(octree_cli.build(cloud).points) == 45
        np.testing.assert_array_equal(octree_cli.cluster(cloud, 99) < 0, WITHHELD)
        np.testing.assert_array_equal(np.isnan(octree_cli.distance(cloud, cloud)), WITHHELD)
        cloud["withheld"] = 0
        assert len(octree_cli.denoise(cloud, r=99)) == 50


@pytest.mark.parametrize("job", ["convert", "crop --box -inf -inf -inf inf inf inf", "normals"])
def test_they_keep_their_coordinates_and_fields(octree, name, job):
    assert octree(f"{job} {name} -o out.las").code == 0
    before, after = laspy.read(name), laspy.read("out.las")
    for dimension in before.point_format.dimension_names:
        np.testing.assert_array_equal(after[dimension], before[dimension])
    if job == "normals":
        np.testing.assert_array_equal(np.isnan(after["nz"]), WITHHELD)
