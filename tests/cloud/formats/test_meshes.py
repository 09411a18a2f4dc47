"""Reading and writing meshes."""

import struct
from pathlib import Path

import numpy as np
import plyfile
import pytest
from support.clouds import UTM
from support.ply_files import FACES, POINTS, ROWS, XYZ, ascii_ply, binary_ply
from support.shapes import BOX_CORNERS, BOX_FACES, BOX_QUADS, TILT, volume

from octree_cli import DataError, Mesh, read_mesh, read_points

pytestmark = pytest.mark.usefixtures("in_a_folder")

COLOURS = (np.arange(24).reshape(8, 3) * 11).astype(np.uint8)


def mesh_of(content, name):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return read_mesh(name)


def area(mesh):
    a, b, c = mesh.vertices[mesh.faces].transpose(1, 0, 2)
    return np.linalg.norm(np.cross(b - a, c - a), axis=1).sum() / 2


@pytest.mark.parametrize("name", ["box.ply", "box.obj", "BOX.OBJ"])
@pytest.mark.parametrize("vertices", [BOX_CORNERS @ TILT + UTM, BOX_CORNERS @ TILT * 1e-7])
def test_ply_and_obj_keep_every_digit_and_the_colours(name, vertices):
    Mesh(vertices, BOX_FACES, COLOURS, "EPSG:25832").write(name)
    found = read_mesh(name)
    np.testing.assert_array_equal(found.vertices, vertices)
    np.testing.assert_array_equal(found.faces, BOX_FACES)
    np.testing.assert_array_equal(found.colours, COLOURS)
    assert (found.crs is not None) == name.endswith("ply")
    np.testing.assert_array_equal(read_points(name), vertices)


def test_plyfile_reads_what_is_written():
    Mesh(BOX_CORNERS, BOX_FACES).write("box.ply")
    np.testing.assert_array_equal(
        np.stack(plyfile.PlyData.read("box.ply")["face"]["vertex_indices"]), BOX_FACES
    )


def test_stl_shares_its_vertices_again(caplog):
    Mesh(BOX_CORNERS, BOX_FACES, COLOURS).write("box.stl")
    assert "left out the colours" in caplog.text
    found = read_mesh("box.stl")
    assert found.is_watertight
    np.testing.assert_array_equal(found.vertices[found.faces], BOX_CORNERS[BOX_FACES])
    assert len(read_points("box.stl")) == 8


@pytest.mark.parametrize(("shift", "crs"), [(UTM + 0.1, None), ((9.1, 48.1, 0), 4326)])
def test_stl_refuses_map_coordinates(shift, crs):
    vertices = BOX_CORNERS * ((1e-5, 1e-5, 1) if crs else 1) + shift
    with pytest.raises(DataError, match=r"float32.*write \.ply or \.obj"):
        Mesh(vertices, BOX_FACES, crs=crs).write("box.stl")
    assert not list(Path().iterdir())


def text_stl(triangles):
    loops = ("".join("vertex {} {} {}\n".format(*corner) for corner in own) for own in triangles)
    facets = "".join(f"facet normal 0 0 0\nouter loop\n{own}endloop\nendfacet\n" for own in loops)
    return f"solid part\n{facets}endsolid part\n"


@pytest.mark.parametrize("saved", [str, str.upper, lambda text: text.replace("\n", "\r\n")])
def test_text_stl_with_two_solids(saved):
    triangles = (BOX_CORNERS + UTM + 0.001)[BOX_FACES]
    found = mesh_of(saved(text_stl(triangles[:5]) + text_stl(triangles[5:])), "box.stl")
    np.testing.assert_array_equal(found.vertices[found.faces], triangles)


def test_stl_that_is_cut_short_is_refused():
    Mesh(BOX_CORNERS, BOX_FACES).write("box.stl")
    whole = text_stl(BOX_CORNERS[BOX_FACES])
    for content in (
        Path("box.stl").read_bytes()[:-50],
        whole[:-200],
        whole + whole[:-200],
        "1 2 3\n",
    ):
        with pytest.raises(DataError, match=r"cut\.stl: .*STL"):
            mesh_of(content, "cut.stl")


@pytest.mark.parametrize("encoding", ["text", "<", ">"])
@pytest.mark.parametrize("layout", ["plain", "faces first", "more properties", "list first"])
@pytest.mark.parametrize("rings", [BOX_FACES, BOX_QUADS, [*BOX_FACES[:4], *BOX_QUADS[2:]]])
def test_ply_faces_in_any_layout(encoding, layout, rings):
    names = {
        "more properties": ["flag", "vertex_index", "uv"],
        "list first": ["uv", "vertex_indices"],
    }
    names = names.get(layout, ["vertex_indices"])
    faces = np.zeros(len(rings), [(name, "u1" if name == "flag" else object) for name in names])
    for row, ring in zip(faces, rings, strict=True):
        for name in set(names) - {"flag"}:
            row[name] = np.array(ring if name != "uv" else [7, 7])
    vertices = np.rec.fromarrays(BOX_CORNERS.T, names="x,y,z")
    elements = [
        plyfile.PlyElement.describe(*own) for own in ((vertices, "vertex"), (faces, "face"))
    ]
    order = "=" if encoding == "text" else encoding
    data = plyfile.PlyData(
        elements[:: -1 if layout == "faces first" else 1], encoding == "text", order
    )
    data.write("box.ply")
    found = read_mesh("box.ply")
    assert found.is_watertight
    assert volume(found) == pytest.approx(1)


@pytest.mark.parametrize("line_end", ["\n", "\r"])
def test_obj_as_programs_save_it(line_end):
    first = "".join("v {} {} {}\r\n".format(*corner) for corner in BOX_CORNERS)
    second = "".join(" v\t{} {} {}\n".format(*corner) for corner in BOX_CORNERS + 2)
    named = "".join(
        "f {}/1/1 {}/1/1 \\\r\n {}/1/1 {}/1/1 # a side\r\n".format(*q) for q in BOX_QUADS + 1
    )
    relative = "".join("\tf\t{}//1 {}//1 {}//1\n".format(*face) for face in BOX_FACES - 8)
    text = f"\ufeffmtllib a.mtl\n{first}vt 0 0\nvn 0 0 1\n{named}"
    text += f"o b\n{second}usemtl c\n{relative}v 9 9 9"
    found = mesh_of(
        text.replace("\r\n", line_end).replace("\n", line_end) if line_end == "\r" else text,
        "two.obj",
    )
    assert found.is_watertight
    assert volume(found) == pytest.approx(2)


@pytest.mark.parametrize(
    ("outline", "expected"),
    [
        ([(0, 0), (2, 1), (4, 0), (2, 3)], 4),
        ([(0, 0), (3, 0), (3, 3), (2, 3), (2, 1), (1, 1), (1, 3), (0, 3)], 7),
        ([(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)], 8),
    ],
)
@pytest.mark.parametrize("turn", [1, -1])
def test_concave_faces_keep_their_notches_and_holes(outline, expected, turn):
    vertices = np.pad(outline[::turn], ((0, 0), (0, 1))) @ TILT
    rows = "".join("v {} {} {}\n".format(*vertex) for vertex in vertices)
    found = mesh_of(f"{rows}f {' '.join(map(str, range(1, len(outline) + 1)))}\n", "face.obj")
    assert area(found) == pytest.approx(expected)
    a, b, c = found.vertices[found.faces].transpose(1, 0, 2)
    assert (np.cross(b - a, c - a) @ TILT[2] * turn > -1e-9).all()


OBJ = "v 0 0 0\nv 1 0 0\nv 0 1 0\n"


@pytest.mark.parametrize(
    "content",
    [
        OBJ + "f \\\n1 2 3\n",
        OBJ + "f 1 2 \\ \r\n3",
        OBJ + "f 1 2 3 # no continuation \\\ns off\n",
        "f 1 2 3\n" + OBJ,
        "vn 0 0 1\n" * 30_000 + OBJ + "f 1 2 3\n",
    ],
    ids=["continued", "blank after the backslash", "comment", "face first", "normals first"],
)
def test_obj_in_unusual_layouts(content):
    found = mesh_of(content, "a.obj")
    assert (len(found.vertices), found.faces.tolist()) == (3, [[0, 1, 2]])


def test_obj_with_enough_faces_for_several_threads():
    found = mesh_of((OBJ + "f -3 -2 -1\n") * 140_000, "a.obj")
    np.testing.assert_array_equal(found.faces.ravel(), np.arange(420_000))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (
            ascii_ply(ROWS + b"3 0 1 3\n", XYZ + FACES),
            "a.ply",
            "vertex 3, and the vertices are 0 to 2",
        ),
        (ascii_ply(ROWS + b"3 0 1 -1\n", XYZ + FACES), "a.ply", "names vertex -1"),
        (ascii_ply(ROWS + b"3 0 oops\n", XYZ + FACES), "a.ply", "damaged"),
        (ascii_ply(ROWS + b"99999999999 0\n", XYZ + FACES), "a.ply", "damaged"),
        (ascii_ply(ROWS, XYZ + FACES), "a.ply", "declares 1 faces, the file holds 0"),
        (
            ascii_ply(ROWS + b"3 0 1 2", XYZ + FACES.replace("face", "tristrips")),
            "a.ply",
            "only from",
        ),
        (binary_ply(POINTS.tobytes() + b"\3\0", XYZ + FACES), "a.ply", "cut short"),
        (
            binary_ply(POINTS.tobytes() + struct.pack("<B3i", 3, 0, 1, 7), XYZ + FACES),
            "a.ply",
            "vertex 7",
        ),
        (ascii_ply(), "a.ply", "no faces"),
        (OBJ + "f 1 2 4", "a.obj", "vertex 4, and the vertices are 1 to 3"),
        (OBJ + "f 0 1 2", "a.obj", "names vertex 0"),
        (OBJ + "f -1 -2 -4", "a.obj", "names vertex"),
        (OBJ + "f 1 2 x", "a.obj", "damaged"),
        (OBJ + "f 1 2 3.0", "a.obj", "damaged"),
        (OBJ + "f 1 2 \\ 3", "a.obj", "damaged"),
        (OBJ + f"f 1 2 {2**64 + 3}", "a.obj", "damaged"),
        (OBJ + "f 1 \\\r\n2 3\n# a remark\nv 1 1 x\n", "a.obj", "line 7: z is 'x'"),
        ("v a b c\n" + OBJ + "f 1 2 3", "a.obj", "4 `v` lines, and only 3"),
        ("v 3\n" + OBJ + "f 1 2 3", "a.obj", "4 `v` lines, and only 3"),
        (OBJ + "v \n" + OBJ + "f 1 2 5", "a.obj", "7 `v` lines, and only 6"),
        (OBJ + "v\n" + OBJ + "f 1 2 5", "a.obj", "line 4: `v` must be followed"),
        ("v\N{NO-BREAK SPACE}5 5 5\n" + OBJ + "f 1 2 3", "a.obj", "line 1: `v` must be followed"),
        ((OBJ + "f 1 2 3").encode("utf-16"), "a.obj", "UTF-16"),
    ],
)
def test_bad_faces_are_errors(content, name, message):
    with pytest.raises(DataError, match=f"{name}: .*{message}"):
        mesh_of(content, name)


def test_several_files_are_one_mesh():
    Mesh(BOX_CORNERS, BOX_FACES).write("a.ply")
    Mesh(BOX_CORNERS + 2, BOX_FACES).write("b.stl")
    assert volume(read_mesh(".")) == pytest.approx(2)


def test_a_mesh_checks_its_arrays():
    for faces, colours in (
        ([[0, 1, 8]], None),
        ([[0.0, 1, 2]], None),
        (BOX_QUADS, None),
        (BOX_FACES, [1]),
    ):
        with pytest.raises(DataError, match=r"face|colours"):
            Mesh(BOX_CORNERS, faces, colours)
    with pytest.raises(DataError, match=r"\.ply, \.obj or \.stl"):
        Mesh(BOX_CORNERS, BOX_FACES).write("box.las")


def test_watertight_means_two_opposed_faces_at_each_edge():
    assert Mesh(BOX_CORNERS, BOX_FACES).is_watertight
    flipped = np.vstack([BOX_FACES[:1, ::-1], BOX_FACES[1:]])
    for faces in BOX_FACES[2:], BOX_FACES[:0], flipped, np.tile(BOX_FACES, (2, 1)):
        assert not Mesh(BOX_CORNERS, faces).is_watertight
