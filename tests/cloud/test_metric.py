"""Jobs and searches measure true lengths, whatever units a file declares."""

import numpy as np
import pyproj
import pytest
from support.las_files import las_of

import octree_cli
from octree_cli import Cloud, DataError, build
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.metric import Geographic, metric_for

FOOT = 1200 / 3937
# A slope that rises 1 in 10 to the east, with points a metre apart.
EAST, NORTH = np.indices((30, 30)).reshape(2, -1).astype(float)
SLOPE = np.column_stack([EAST, NORTH, 0.1 * EAST])
NORMAL = np.array([-0.1, 0, 1]) / 1.01**0.5


def in_degrees(local, longitude=9.3, latitude=51.4):
    projection = pyproj.Proj(proj="aeqd", lon_0=longitude, lat_0=latitude, ellps="WGS84")
    return np.column_stack([*projection(local[:, 0], local[:, 1], inverse=True), local[:, 2]])


PLACES = {
    "degrees": (in_degrees, "EPSG:4326"),
    "date line": (lambda local: in_degrees(local, 179.9999, -70), "EPSG:4979"),
    "degrees and feet": (lambda local: in_degrees(local) / (1, 1, FOOT), "EPSG:4269+6360"),
    "metres and feet": (lambda local: (local + (5e5, 4e6, 0)) / (1, 1, FOOT), "EPSG:26910+6360"),
}


@pytest.mark.parametrize("place", PLACES)
def test_every_job_measures_true_lengths(device, place):
    stored, crs = PLACES[place]
    cloud = Cloud(stored(SLOPE), crs=crs)
    for subject in (cloud, build(cloud, device=device)):
        assert len(octree_cli.thin(subject, 0.5, device=device)) == 900
        assert len(octree_cli.thin(subject, level=2, device=device)) == 16
        assert octree_cli.cluster(subject, 1.5, device=device).max() == 0
        assert octree_cli.cluster(subject, 0.4, device=device).max() == 899
        assert len(octree_cli.denoise(subject, r=1.01, min_neighbours=4, device=device)) == 28**2
        for options, sign in [({}, 1), ({"towards": stored(np.array([[9, 9, -50.0]]))[0]}, -1)]:
            normals, _ = octree_cli.normals(subject, **options, device=device)
            np.testing.assert_allclose(normals, np.tile(sign * NORMAL, (900, 1)), atol=1e-4)
        above = stored(SLOPE + (0.3, 0, 0.4))
        for other in (above, Cloud(above, crs=crs)):
            np.testing.assert_allclose(
                octree_cli.distance(other, subject, device=device), 0.5, 1e-4
            )
        np.testing.assert_allclose(octree_cli.distance(subject, above, device=device), 0.5, 1e-4)
        _, centroids = octree_cli.thin(subject, 0.5, centroid=True, device=device)
        np.testing.assert_allclose(centroids[:, :2], cloud.points[:, :2], rtol=1e-12)
        np.testing.assert_allclose(centroids[:, 2], cloud.points[:, 2], atol=1e-5)


def test_the_commands_and_the_trees_of_a_file_in_degrees(octree, scheduler):
    las_of("slope.las", in_degrees(SLOPE), (1e-9, 1e-9, 0.001), crs="EPSG:4326")
    assert octree("thin slope.las --cell-size 0.5 -o t.las --json").records[0]["kept"] == 900
    np.testing.assert_array_equal(*map(octree_cli.read_points, ["t.las", "slope.las"]))
    assert octree("build slope.las -o tree.npz").code == 0
    assert (
        octree(f"build slope.las -d 9 -o tree --scheduler {scheduler} --shard-points 99").code == 0
    )
    position = " ".join(map(str, in_degrees(np.array([[10.0, 10.0, 1.0]]))[0]))
    for source in ("slope.las", "tree.npz", "tree"):
        assert octree(f"info {source} --json").records[0]["crs"] == "EPSG:4326"
        (found,) = octree(f"knn {source} -k 3 --point {position} --json").records
        np.testing.assert_allclose(found["distances"], [0, 1, 1], atol=1e-3)
        counts = octree(f"radius {source} -r 1.1 --count --queries t.las --json").records
        assert sum(record["count"] for record in counts) == 900 + 4 * 29 * 30
        assert octree(f"crop {source} --box 0 0 0 99 99 99 -o c.las").code == 0
        assert octree_cli.read("c.las").crs.to_epsg() == 4326


def test_searches_and_trees_refuse_another_system(octree):
    for zone in (32, 33):
        las_of(f"{zone}.las", SLOPE + (5e5, 5e6, 0), crs=f"EPSG:258{zone}")
    assert octree("build 32.las -o 32.npz").code == 0
    for line in [
        "knn 32.las -k 1 --queries 33.las",
        "radius 32.npz -r 1 --queries 33.las",
        "distance 33.las 32.npz",
        "convert 32.npz 33.las -o out.las",
    ]:
        failed = octree(line)
        assert failed.code == 1
        assert all(word in failed.err for word in ("32.", "33.las", "--to-crs"))
    with pytest.raises(DataError, match="EPSG:25833, but the tree is in EPSG:25832"):
        build(octree_cli.read("32.las")).knn(octree_cli.read("33.las"))


@pytest.mark.parametrize(
    ("keys", "height_unit"),
    [
        ({1024: 1, 3072: 32767, 3076: 9003, 4099: 9001}, 1 / FOOT),
        ({1024: 1, 3072: 26910, 4096: 6360}, FOOT),
        ({1024: 1, 3072: 26910, 4099: 9002}, 0.3048),
        ({1024: 1, 3072: 2263, 4099: 9002}, None),
        ({1024: 1, 3072: 26910, 4096: 5703}, None),
        ({1024: 2, 2048: 32767}, 1),
    ],
)
def test_units_from_geotiff_keys(keys, height_unit):
    metric = metric_for(ReferenceSystem(keys=tuple(keys.items())), np.zeros((1, 3)))
    assert (metric and metric.height_unit) == pytest.approx(height_unit)
    assert isinstance(metric, Geographic) == (keys[1024] == 2)


def test_map_coordinates_that_are_declared_as_degrees_count_as_lengths():
    assert len(octree_cli.thin(Cloud(SLOPE + (5e5, 5e6, 0), crs=4326), 10)) == 9


def test_a_box_in_degrees_holds_its_points():
    random, metric = np.random.default_rng(0), metric_for(ReferenceSystem("EPSG:4326"), SLOPE)
    for low, high in np.sort(random.uniform(-1, 1, (50, 2, 3)) * (180, 90, 900), axis=1):
        inside, box = (
            metric.cartesian(random.uniform(low, high, (999, 3))),
            metric.box_around(low, high),
        )
        assert (inside >= box[0]).all() and (inside <= box[1]).all()
