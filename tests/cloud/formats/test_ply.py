import io

import numpy as np
import pytest
from plyfile import PlyData, PlyElement
from support.ply_files import FACES, POINTS, ROWS, XYZ, ascii_ply, binary_ply

from octree_cli import DataError


@pytest.mark.parametrize("encoding", ["ascii", "<", ">"])
@pytest.mark.parametrize("kind", ["f4", "f8", "i1", "u1", "i2", "u2", "i4", "u4"])
@pytest.mark.parametrize("with_lists", [False, True])
def test_what_plyfile_writes(read, encoding, kind, with_lists):
    seen_by = [("seen_by", object)] if with_lists else []
    vertices = np.zeros(3, [("z", kind), *seen_by, ("red", "u1"), ("y", kind), ("x", kind)])
    vertices["x"], vertices["y"], vertices["z"] = POINTS.T
    for row in range(3 * with_lists):
        vertices["seen_by"][row] = np.arange(2 * row)
    faces = np.array([([0, 1, 2],), ([0, 1, 2, 0],)], [("vertex_indices", object)])
    elements = [
        PlyElement.describe(faces, "face", len_types={"vertex_indices": "u2"}),
        PlyElement.describe(np.ones(2, [("focal", "f8")]), "camera"),
        PlyElement.describe(vertices, "vertex"),
    ]
    is_text = encoding == "ascii"
    if encoding == ">" and with_lists:
        # plyfile writes the scalars beside a list in the machine's byte order.
        for axis in "xyz":
            vertices[axis] = vertices[axis].byteswap()
    PlyData(elements, is_text, "=" if is_text else encoding).write(file := io.BytesIO())
    expected = POINTS if kind == "f4" and not is_text else POINTS.astype(np.float64)
    np.testing.assert_array_equal(read(file.getvalue(), name="cloud.ply"), expected, strict=True)


def with_flag(kind, size):
    body = b"".join(point.tobytes() + bytes(size) for point in POINTS)
    return binary_ply(body, f"{XYZ}property {kind} flag\n")


SAME_POINTS = {
    "CRLF header": binary_ply(line_end="\r\n"),
    "CR header": binary_ply(line_end="\r"),
    "stray spaces": binary_ply(line_end="  \n"),
    "odd comments": binary_ply(
        elements=f"comment Größe end_header\n\nobj_info\nsecond line\n{XYZ}"
    ),
    "empty element": binary_ply(elements=f"element face 0\n{XYZ}element edge 0\n"),
    "bool": with_flag("bool", 1),
    "int64": with_flag("int64", 8),
    "upper-case names": binary_ply(elements=XYZ.replace(" x", " X").replace(" y", " Y")),
    "faces that are cut": binary_ply(POINTS.tobytes() + b"\xff\1", XYZ + FACES),
    "padding": binary_ply() + bytes(24),
    "ascii faces that are wrong": ascii_ply(ROWS + b"3 0 oops\n", XYZ + FACES),
    "ascii blank lines": ascii_ply(
        b"\n" + ROWS.replace(b"\n", b" \r\n\r\n") + b"3 0 1 2", XYZ + FACES
    ),
    "ascii blank lines in faces first": ascii_ply(b"\n\n3 0 1 2\n" + ROWS, FACES + XYZ),
    "BOM before the body": ascii_ply(b"\xef\xbb\xbf" + ROWS),
    "decimal commas": ascii_ply(b"1 2 3\n40,0 50,0 60,0\n7 8 9"),
    "Windows NaN": ascii_ply(ROWS.replace(b"\n", b" -1.#IND\n"), XYZ + "property float nx\n"),
}


@pytest.mark.parametrize("case", SAME_POINTS)
def test_reads_like_a_clean_file(read, case):
    np.testing.assert_array_equal(read(SAME_POINTS[case], name="known_by_signature.txt"), POINTS)


def test_a_line_feed_may_be_the_first_byte_of_the_body(read):
    body = b"\n" + POINTS.tobytes()[1:]
    assert read(binary_ply(body), name="cloud.ply").tobytes() == body


def test_text_keeps_the_digits_that_float_would_lose(read):
    points = read(ascii_ply(b"512000.001 5403000.002 3\n" * 3), name="cloud.ply")
    assert points[0].tolist() == [512000.001, 5403000.002, 3]


def saved_as_text():
    return binary_ply(b"\n" + POINTS.tobytes()[1:]).replace(b"\n", b"\r\n")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"solid cube", "not a PLY file"),
        (binary_ply()[:40], "no end_header"),
        (binary_ply()[:-1], "declares 3 points, the file holds 2"),
        (binary_ply() + POINTS.tobytes(), "declares 3 points, the file holds 6"),
        (binary_ply(elements=XYZ.replace("3", "9" * 30)), "the file holds 3"),
        (binary_ply(b"\xff", FACES + XYZ), "declares 1 of element face, the file holds 0"),
        (binary_ply(elements=XYZ + "property list uint int seen\n"), "the file holds 0"),
        (binary_ply(elements=XYZ.replace("float z", "real z")), "line 6 of the PLY header"),
        (binary_ply(elements=XYZ.replace("3", "-3")), "line 3 of the PLY header"),
        (binary_ply(elements=XYZ.replace(" z", " w")), "vertex properties: x y w"),
        (binary_ply(elements=FACES), "no vertex element"),
        (saved_as_text(), "saved as text"),
        (ascii_ply(ROWS[:-6]), "declares 3 points, the file holds 2"),
        (ascii_ply(ROWS + ROWS), "declares 3 points, the file holds 6"),
        (ascii_ply(elements=XYZ.replace("3", "2000000000")), "the file holds 3"),
        (ascii_ply(b"1 2 3\n4 5\n7 8 9\n"), "line 9: 2 values, where 3"),
        (ascii_ply(ROWS[:-6] + b"3 0 1 2\n", XYZ + FACES), "line 12: 4 values, where 3"),
    ],
)
def test_faults_name_the_file_and_the_cause(read, content, cause):
    with pytest.raises(DataError, match=rf"cloud\.ply: .*{cause}"):
        read(content, name="cloud.ply")
