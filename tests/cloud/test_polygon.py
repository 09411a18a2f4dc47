import json
from pathlib import Path

import numpy as np
import pyproj
import pytest
import shapely
from support.clouds import UTM

import octree_cli
from octree_cli import read, read_points
from octree_cli.engines import choice
from octree_cli.engines.transfer import to_host

RING = shapely.box(0, 0, 4, 4).difference(shapely.box(1, 1, 3, 3))
GRID = np.indices((7, 7, 1)).reshape(3, -1).T - 1.0
IN_RING = [row for row, (x, y, _) in enumerate(GRID) if max(abs(x - 2), abs(y - 2)) in (1, 2)]
PLOT = shapely.Polygon(UTM[:2] + np.array([[2, 2], [30, 5], [10, 35]]))


def features(*geometries, **members):
    listed = [
        {"type": "Feature", "properties": {}, "geometry": g.__geo_interface__} for g in geometries
    ]
    return json.dumps({"type": "FeatureCollection", "features": listed, **members})


@pytest.mark.parametrize(
    "polygon", [RING, RING.wkt, shapely.to_geojson(RING), features(RING, RING)]
)
def test_outlines_are_inside_and_holes_are_not(device, polygon):
    points = choice.choose(device).adopt(GRID)
    for cloud in (points, octree_cli.build(points, 3, device=device)):
        rows = octree_cli.crop(cloud, polygon=polygon)
        assert (type(rows), to_host(rows).tolist()) == (type(points), IN_RING)


def test_the_command_takes_text_or_a_file_and_a_box_too(octree):
    points = read_points("house.laz")
    inside = shapely.intersects_xy(PLOT, points[:, 0], points[:, 1])
    Path("plot (1).wkt").write_text(PLOT.wkt, "utf-8-sig")
    Path("plot.geojson").write_text(features(PLOT))
    octree("build house.laz -d 5")
    for source, polygon in (
        ("house.laz", PLOT.wkt),
        ("house.laz", "plot (1).wkt"),
        ("out.npz", "plot.geojson"),
    ):
        (summary,) = octree(f"crop {source} --polygon '{polygon}' -o a.ply --json").records
        assert (summary["kept"], summary["removed"]) == (inside.sum(), (~inside).sum())
        np.testing.assert_array_equal(read_points("a.ply"), points[inside])
    octree("crop house.laz --polygon plot.geojson --box -inf -inf 303 inf inf inf -o a.ply")
    np.testing.assert_array_equal(read_points("a.ply"), points[inside & (points[:, 2] >= 303)])


@pytest.mark.parametrize("code", [4326, 25833])
def test_geojson_in_another_system_is_moved_to_the_clouds(octree, code):
    cloud = read("house.laz")
    cloud.crs = 25832
    there = pyproj.Transformer.from_crs(25832, code, always_xy=True)
    moved = shapely.transform(PLOT, lambda xy: np.column_stack(there.transform(*xy.T)))
    named = {"crs": {"type": "name", "properties": {"name": f"urn:ogc:def:crs:EPSG::{code}"}}}
    rows = octree_cli.crop(cloud, polygon=features(moved, **({} if code == 4326 else named)))
    np.testing.assert_array_equal(rows, octree_cli.crop(cloud, polygon=PLOT))


@pytest.mark.parametrize(
    ("polygon", "cause"),
    [
        ("absent.geojson", "absent.geojson: No such file"),
        ("POLYGON((0 0, 1 1, 1 0, 0 1, 0 0))", "not valid: Self-intersection"),
        ("POLYGON((0 0, 1 1", "not valid GeoJSON or WKT"),
        ("LINESTRING(0 0, 1 1)", "not a LineString"),
        (features(), "the polygon is empty"),
        ("torus.ply", "torus.ply: the polygon is not valid GeoJSON or WKT"),
    ],
)
def test_mistakes_name_the_cause(octree, polygon, cause):
    outcome = octree(f"crop house.laz --polygon '{polygon}' -o a.ply")
    assert outcome.code == 1 and cause in outcome.err
