"""PCD, .npy, E57, and what all formats share."""

import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.las_files import LAS, LAYERED, LAZ
from support.ply_files import FACES, XYZ, ascii_ply, binary_ply

import octree_cli
from octree_cli import DataError, OctreeError, read_points
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.writing import write_cloud

POINTS = np.array([[1.5, 2, 3], [np.nan, 5, 6], [7, 8, 9]], np.float32)
RECORDS = np.zeros(3, [("normal", "<f4", 2), ("X", "<f4"), ("_", "u1"), ("Y", "<f4"), ("Z", "<f4")])
RECORDS["X"], RECORDS["Y"], RECORDS["Z"] = POINTS.T


def pcd(encoding, body, count=3):
    return (
        "# .PCD v0.7\nVERSION 0.7\nFIELDS normal X _ Y Z\nSIZE 4 4 1 4 4\nTYPE f f u f f\n"
        f"COUNT 2 1 1 1 1\nWIDTH 1\nHEIGHT {count}\nPOINTS {count}\nDATA {encoding}\n"
    ).encode() + body


def lzf_body(distance=0):
    """The 24 zeros of `normal` as one literal and a long copy; then the rest as literals."""
    rest = b"".join(RECORDS[name].tobytes() for name in RECORDS.dtype.names[1:])
    packed = bytes([0, 0, 7 << 5, 23 - 9, distance, 31, *rest[:32], len(rest) - 33, *rest[32:]])
    return struct.pack("<II", len(packed), RECORDS.nbytes) + packed


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


ASCII_PCD = pcd("ascii", b"0 0 1.5 0 2 3\n0 0 nan 0 5 6\n0 0 7 0 8 9\n")
BINARY_PCD, COMPRESSED_PCD = pcd("binary", RECORDS.tobytes()), pcd("binary_compressed", lzf_body())


@pytest.mark.parametrize(
    ("content", "dtype"),
    [
        (ASCII_PCD, np.float64),
        (ASCII_PCD.replace(b"\n", b"\r\n"), np.float64),
        (BINARY_PCD, np.float32),
        (COMPRESSED_PCD, np.float32),
        (npy(POINTS), np.float32),
        (npy(np.asfortranarray(POINTS, ">f8")), np.float64),
        (npy(POINTS.reshape(1, 3, 3)), np.float32),
        (npy(RECORDS), np.float32),
    ],
    ids=range(8),
)
def test_pcd_and_npy_are_known_by_signature(read, content, dtype):
    np.testing.assert_array_equal(read(content, name="cloud"), POINTS.astype(dtype), strict=True)


def test_further_columns_of_an_npy_are_ignored(read):
    wide = np.arange(30).reshape(5, 6)
    np.testing.assert_array_equal(read(npy(wide)), wide[:, :3])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (BINARY_PCD[:-1], "declares 3 points, the file holds 2"),
        (ASCII_PCD[:-12], "declares 3 points, the file holds 2"),
        (BINARY_PCD.replace(b"POINTS 3", b"POINTS 2"), "give 2 and 3 points"),
        (BINARY_PCD.replace(b"SIZE 4", b"SIZE 5"), "malformed"),
        (BINARY_PCD.replace(b"TYPE", b"TYPO"), "no TYPE line"),
        (COMPRESSED_PCD[:-3], "cut short"),
        (pcd("binary_compressed", lzf_body(), 10**9), "cannot hold"),
        (pcd("binary_compressed", lzf_body(distance=5)), "compressed data is damaged"),
        (npy(POINTS)[:-1], "cut short"),
        (npy(POINTS) * 2, "bytes follow the array"),
        (BINARY_PCD + RECORDS.tobytes(), "declares 3 points, the file holds 6"),
        (npy(np.array([[print] * 3])), "never loaded"),
        (npy(np.zeros((3, 50))), "each row or in each column"),
        (npy(np.zeros(9)), r"shape is \(9,\)"),
        (npy(np.zeros((5, 3), complex)), "must be single numbers"),
        (gzip.compress(b"1 2 3"), "gzip"),
        (b"PK\3\4", "zip archive"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_faults_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(DataError, match=f"cloud: .*{cause}"):
        read(content, name="cloud")


def test_several_files_form_one_cloud_of_the_widest_type(tmp_path):
    (tmp_path / "a.npy").write_bytes(npy(POINTS))
    (tmp_path / "b.xyz").write_text("0.1 0.2 0.3")
    assert read_points([tmp_path / "a.npy"] * 2).dtype == np.float32
    both = read_points([tmp_path / "a.npy", tmp_path / "b.xyz"])
    np.testing.assert_array_equal(both, [*POINTS.tolist(), [0.1, 0.2, 0.3]])


def test_e57_scans_are_posed_and_lose_their_invalid_points(tmp_path, read):
    pye57 = pytest.importorskip("pye57")
    scan = {f"cartesian{axis}": np.arange(3.0) + 10 * i for i, axis in enumerate("XYZ")}
    with pye57.E57(str(tmp_path / "scans.e57"), "w") as file:
        file.write_scan_raw(scan | {"cartesianInvalidState": np.array([0, 2, 0], np.int8)})
        quarter_turn = np.array([0.5**0.5, 0, 0, 0.5**0.5])
        file.write_scan_raw(scan, rotation=quarter_turn, translation=np.array([512_000.001, 0, 0]))
    posed = [[512_000.001 - 10 - i, i, 20 + i] for i in range(3)]
    points = read_points(tmp_path / "scans.e57")
    np.testing.assert_allclose(points, [[0, 10, 20], [2, 12, 22], *posed], rtol=0, atol=1e-9)
    with pytest.raises(DataError, match=r"cut\.e57: cut short or damaged"):
        read((tmp_path / "scans.e57").read_bytes()[:-1024], name="cut.e57")


def write_bare_e57(path, columns):
    """One scan of single-precision fields, with no pose."""
    pye57 = pytest.importorskip("pye57")
    e57 = pye57.libe57
    with pye57.E57(str(path), "w") as file:
        image = file.image_file
        prototype, scan = e57.StructureNode(image), e57.StructureNode(image)
        for name in columns:
            prototype.set(name, e57.FloatNode(image, 0.0, e57.E57_SINGLE, -99.0, 99.0))
        points = e57.CompressedVectorNode(image, prototype, e57.VectorNode(image, True))
        scan.set("points", points)
        file.data3d.append(scan)
        arrays, buffers = file.make_buffers(list(columns), 2)
        for name, values in columns.items():
            arrays[name][:] = values
        writer = points.writer(buffers)
        writer.write(2)
        writer.close()
    return path


def test_e57_of_single_precision_stays_so(tmp_path):
    columns = {"cartesianX": [1.5, 7], "cartesianY": [2, 8], "cartesianZ": [3, 9]}
    points = read_points(write_bare_e57(tmp_path / "a.e57", columns))
    np.testing.assert_array_equal(points, POINTS[::2], strict=True)


def test_e57_in_spherical_coordinates(tmp_path):
    columns = {
        "sphericalRange": [2, 3],
        "sphericalAzimuth": [np.pi / 2, 0],
        "sphericalElevation": [0, np.pi / 2],
    }
    points = read_points(write_bare_e57(tmp_path / "a.e57", columns))
    np.testing.assert_allclose(points, [[0, 2, 0], [0, 0, 3]], atol=1e-6)


SOUND = [
    *(LAS, LAZ, LAYERED, ASCII_PCD, BINARY_PCD, COMPRESSED_PCD, npy(POINTS), npy(RECORDS)),
    *(ascii_ply(), binary_ply(bytes(1) + POINTS.tobytes(), FACES + XYZ)),
]


@settings(max_examples=400)
@given(which=st.sampled_from(range(len(SOUND))), seed=st.integers(0, 2**32))
def test_a_damaged_byte_gives_points_or_a_clear_error(read, tmp_path, which, seed):
    random, content = np.random.default_rng(seed), bytearray(SOUND[which])
    content[random.integers(len(content))] = random.choice([0, 255, 48, 57, random.integers(256)])
    try:
        assert read(content, name="cloud").shape[1] == 3
        scan = octree_cli.read(tmp_path / "cloud")
        for name in ("out.ply", "out.las", "out.csv"):
            write_cloud(
                io.BytesIO(), Target(name), scan.with_fields({"new": np.zeros(len(scan.points))})
            )
    except OctreeError as error:
        assert "cloud: " in str(error)
