"""Reading 5M points, as whole processes and as calls, beside Open3D and laspy."""

import tempfile
from functools import partial
from pathlib import Path

import laspy
import numpy as np
from common import AS_THE_COMMAND, installed, python, race, report

from octree_cli.bench import synthetic
from octree_cli.engines import choice

COUNT = 5_000_000
OURS = f"{AS_THE_COMMAND}; import octree_cli", "octree_cli.read_points({!r})"
OPEN3D = "import open3d", "open3d.io.read_point_cloud({!r})"
LASPY = "import laspy", "laspy.read({!r}, laz_backend=laspy.LazBackend.LazrsParallel)"
LASPY_XYZ = LASPY[0], LASPY[1] + ".xyz"


def ply_header(encoding, faces=0):
    properties = "".join(f"property float {axis}\n" for axis in "xyz")
    face = f"element face {faces}\nproperty list uchar int vertex_indices\n" if faces else ""
    text = f"ply\nformat {encoding} 1.0\nelement vertex {COUNT}\n{properties}{face}end_header\n"
    return text.encode()


def write_files(folder):
    scan = synthetic.cloud("scan", COUNT)
    np.savetxt(folder / "scan.xyz", scan, fmt="%.6f")
    np.savetxt(folder / "all_digits.xyz", scan)
    (folder / "ascii.ply").write_bytes(ply_header("ascii") + (folder / "scan.xyz").read_bytes())
    (folder / "binary.ply").write_bytes(ply_header("binary_little_endian") + scan.tobytes())
    faces = np.zeros(2 * COUNT, [("length", "u1"), ("corners", "<i4", 3)])
    faces["length"] = 3
    header = ply_header("binary_little_endian", len(faces))
    (folder / "mesh.ply").write_bytes(header + scan.tobytes() + faces.tobytes())
    terrain = synthetic.cloud("terrain", COUNT)
    in_scan_lines = terrain[np.lexsort((terrain[:, 0], terrain[:, 1].round()))]
    for point_format in (3, 6):
        layout = laspy.LasHeader(point_format=point_format)
        layout.scales, layout.offsets = [0.001] * 3, [512_000, 5_403_000, 0]
        survey = laspy.LasData(layout)
        survey.xyz = in_scan_lines
        survey.intensity = np.random.default_rng(0).integers(0, 4096, COUNT)
        survey.gps_time = np.arange(COUNT) * 1e-5
        survey.write(folder / f"format{point_format}.laz")


def compare(case, readers):
    processes, calls = {}, {}
    for name, ((setup, call), path) in readers.items():
        scope = {}
        exec(setup, scope)
        calls[name] = partial(eval, call.format(str(path)), scope)
        script = ["-c", f"{setup}; {call.format(str(path))}"]
        processes[name] = partial(python, *script)
    report(f"{case}, process", race(processes, pick=min))
    report(f"{case}, call", race(calls, pick=min))


def main(folder):
    write_files(folder)
    for name in ("scan.xyz", "ascii.ply", "all_digits.xyz"):
        peers = {"Open3D": (OPEN3D, folder / name)} if installed("open3d") else {}
        compare(name, {"octree": (OURS, folder / name), **peers})
    without_faces = OURS, folder / "binary.ply"
    compare("mesh.ply", {"octree": (OURS, folder / "mesh.ply"), "no faces": without_faces})
    for path in sorted(folder.glob("*.laz")):
        compare(
            path.name,
            {"octree": (OURS, path), "laspy": (LASPY, path), "with .xyz": (LASPY_XYZ, path)},
        )


if __name__ == "__main__":
    print(choice.cpu_engine().hardware())
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
