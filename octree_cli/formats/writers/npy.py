"""NumPy's .npy: an (n, 3) array, or records if there are fields."""

from typing import BinaryIO

import numpy as np

from octree_cli.formats.scan import Scan


def write(file: BinaryIO, scan: Scan, suffix: str) -> list[str]:
    array = scan.points
    if fields := scan.all_fields():
        plain = [v.astype(str) if v.dtype == object else v for v in fields.values()]  # no pickle
        columns = zip([*"xyz", *fields], [*scan.points.T, *plain], strict=True)
        layout = [(name, values.dtype) for name, values in columns]
        array = np.rec.fromarrays([*scan.points.T, *plain], dtype=layout)
    np.save(file, array, allow_pickle=False)
    return []
