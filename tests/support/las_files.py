"""Small LAS and LAZ files, made with laspy."""

import io

import laspy
import numpy as np
import pyproj

from support.clouds import UTM

WKT = pyproj.CRS("EPSG:25832").to_wkt("WKT1_GDAL")


def survey(point_format=3, count=12, version=None):
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets = [0.001, 0.01, 0.0001], [512_000, 5_403_000, -5]
    data = laspy.LasData(header)
    data.xyz = np.random.default_rng(0).random((count, 3)) * 90 + data.header.offsets
    return data


def written(data, compress=False):
    data.write(file := io.BytesIO(), do_compress=compress)
    return file.getvalue()


LAS, LAZ, LAYERED = written(survey()), written(survey(), True), written(survey(6), True)


def full_survey(point_format, version, name="in.las"):
    """Random bytes in every field, with records and a scaled extra field."""
    header = laspy.LasHeader(point_format=point_format, version=version)
    header.scales, header.offsets, header.file_source_id = [0.01, 0.002, 0.5], UTM, 77
    header.add_extra_dim(laspy.ExtraBytesParams("height", "u2", "above ground", [1], [0.1]))
    header.add_extra_dim(laspy.ExtraBytesParams("cluster", "3u1"))
    header.vlrs.append(laspy.VLR("LASF_Projection", 2112, "", WKT.encode() + b"\0"))
    raw = np.random.default_rng(0).bytes(300 * header.point_format.size)
    las = laspy.LasData(
        header, laspy.PackedPointRecord.from_buffer(bytearray(raw), header.point_format)
    )
    if version == "1.4":
        las.evlrs = laspy.vlrs.vlrlist.VLRList([laspy.VLR("maker", 9, "notes", b"x" * 70_000)])
    las.write(name)
    return laspy.read(name)


def tile(name, count=50, point_format=6, scale=0.01, offsets=UTM, crs=None, seed=0, **fields):
    """Writes random points near UTM, and reads them back. Fields that LAS lacks become extras."""
    header = laspy.LasHeader(point_format=point_format)
    header.scales, header.offsets = [scale] * 3, offsets
    if crs:
        header.add_crs(pyproj.CRS(crs))
    for field, values in fields.items():
        if field not in header.point_format.dimension_names:
            header.add_extra_dim(laspy.ExtraBytesParams(field, np.asarray(values).dtype))
    las = laspy.LasData(header)
    las.xyz = UTM + np.random.default_rng(seed).random((count, 3)) * 40
    for field, values in fields.items():
        las[field] = np.broadcast_to(values, count).copy()
    las.write(name)
    return laspy.read(name)


def las_of(name, points, scale=0.001, offsets=None, crs=None, point_format=6, **fields):
    header = laspy.LasHeader(point_format=point_format)
    header.scales = np.broadcast_to(scale, 3).copy()
    header.offsets = np.floor(np.min(points, axis=0)) if offsets is None else offsets
    if crs:
        header.add_crs(pyproj.CRS(crs))
    las = laspy.LasData(header)
    las.xyz = points
    for field, values in fields.items():
        las[field] = values
    las.write(name)
