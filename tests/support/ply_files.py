"""Small PLY files, as bytes."""

import numpy as np

POINTS = np.array([[1, 2, 3], [40, 50, 60], [7, 8, 9]], np.float32)
XYZ = "element vertex 3\nproperty float x\nproperty float y\nproperty float z\n"
FACES = "element face 1\nproperty list uchar int vertex_indices\n"
ROWS = b"1 2 3\n40 50 60\n7 8 9\n"


def ascii_ply(body=ROWS, elements=XYZ):
    return f"ply\nformat ascii 1.0\n{elements}end_header\n".encode() + body


def binary_ply(body=None, elements=XYZ, line_end="\n"):
    header = f"ply\nformat binary_little_endian 1.0\n{elements}end_header\n"
    return header.replace("\n", line_end).encode() + (POINTS.tobytes() if body is None else body)
