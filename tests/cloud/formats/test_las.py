import struct

import laspy
import lazrs
import numpy as np
import pytest
from laspy.vlrs.vlrlist import VLRList
from support.las_files import LAS, LAYERED, LAZ, survey, written

from octree_cli import DataError
from octree_cli.cloud.formats import las

LEGACY_COUNT, COUNT, SCALES, BOUNDS = 107, 247, 131, 179


def patched(content, offset, layout, *values):
    content = bytearray(content)
    struct.pack_into(layout, content, offset, *values)
    return content


@pytest.mark.parametrize("compress", [False, True])
@pytest.mark.parametrize("point_format", range(11))
def test_every_point_format(read, point_format, compress):
    data = survey(point_format)
    np.testing.assert_array_equal(
        read(written(data, compress), name="a.LAZ"), data.xyz, strict=True
    )


@pytest.mark.parametrize("minor", [0, 1, 2])
def test_early_versions(read, minor):
    data = survey(1, version="1.1")
    np.testing.assert_array_equal(read(patched(written(data), 25, "B", minor)), data.xyz)


@pytest.mark.parametrize("point_format", [3, 6])
def test_several_chunks_and_batches(read, monkeypatch, point_format):
    monkeypatch.setattr(las, "BATCH", 50_000)
    data = survey(point_format, 120_001)
    np.testing.assert_array_equal(read(written(data, compress=True)), data.xyz)


@pytest.mark.parametrize("compress", [False, True])
def test_descriptions_bounds_and_other_records_play_no_part(read, compress):
    data = survey(6)
    data.add_extra_dim(laspy.ExtraBytesParams("height", "f4"))
    data.vlrs.append(laspy.VLR("Societe", 1, "Societe", b"record"))
    data.evlrs = VLRList([laspy.VLR("Societe", 2, "", b"after the points" * 9)])
    content = written(data, compress).replace(b"Societe", b"Soci\xe9t\xe9")
    content = content.replace(b"height", b"h\xf6he\xff\xff").replace(b"laspy", b"\xff" * 5)
    np.testing.assert_array_equal(read(patched(content, BOUNDS, "48x")), data.xyz)


@pytest.mark.parametrize(("legacy", "wide"), [(0, 12), (12, 0)])
def test_either_count_of_version_1_4(read, legacy, wide):
    content = patched(written(survey(1, version="1.4")), LEGACY_COUNT, "<I", legacy)
    assert len(read(patched(content, COUNT, "<Q", wide))) == 12


def test_a_chunk_size_far_over_the_count_is_not_allocated(read):
    data = survey()
    content = written(data, compress=True)
    chunk_size = content.index(b"laszip encoded") + 52 + 12
    np.testing.assert_array_equal(read(patched(content, chunk_size, "<I", 2**32 - 2)), data.xyz)


def test_laszip_takes_over_where_lazrs_lacks_a_version(read, monkeypatch):
    def refuse(*_):
        raise lazrs.LazrsError("Item Point14 with compression version: 4 is not supported")

    data = survey()
    content = written(data, compress=True)
    monkeypatch.setattr("lazrs.ParLasZipDecompressor", refuse)
    np.testing.assert_array_equal(read(content), data.xyz)


def test_the_first_laszip_format_has_no_chunks(read, capfd):
    data = survey()
    content = written(data, compress=True)
    (start,) = struct.unpack_from("<I", content, 96)
    (table,) = struct.unpack_from("<q", content, start)
    compressor = content.index(b"laszip encoded") + 52
    unchunked = patched(content[:start] + content[start + 8 : table], compressor, "<H", 1)
    np.testing.assert_array_equal(read(unchunked), data.xyz)
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"~Version Information\n", "not a LiDAR LAS file"),
        (LAS[:100], "ends inside its LAS header"),
        (LAS[: -4 * 34], "declares 12 points, the file holds 8"),
        (patched(LAS, LEGACY_COUNT, "<I", 0), "declares 0 points, the file holds 12"),
        (patched(LAS, LEGACY_COUNT, "<I", 2 * 10**9), "the file holds 12"),
        (patched(LAS, SCALES, "<d", 0), "damaged header: scales"),
        (patched(LAS, 104, "B", 55), "damaged LAS header"),
        (LAZ[:-30], "cut short or damaged LAZ"),
        (patched(LAZ, LEGACY_COUNT, "<I", 9), "more than the 9 points declared"),
        (patched(LAZ, LEGACY_COUNT, "<I", 20), "20 points cannot be read"),
        (patched(LAZ, LEGACY_COUNT, "<I", 2 * 10**9), "the file holds 1 to 50,000"),
        (patched(LAYERED, 375 + 54, "<H", 1), "does not fit point format 6"),
        (patched(LAYERED, COUNT, "<Q", 11), "declares 11 points, the file holds 12"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(DataError, match=rf"cloud\.las: .*{cause}"):
        read(content, name="cloud.las")
