"""NumPy's .npy: an (n, 3) array, or records if there are fields."""

from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from octree_cli.formats.scan import Scan


def write(file: BinaryIO, scan: Scan, suffix: str) -> list[str]:
    array = scan.points
    if fields := scan.all_fields():
        columns = dict(zip("xyz", scan.points.T, strict=True))
        columns |= {name: v.astype(str) if v.dtype == object else v for name, v in fields.items()}
        layout = [(name, values.dtype) for name, values in columns.items()]
        array = np.rec.fromarrays(list(columns.values()), dtype=layout)
    # Given the file itself, NumPy would write around Python and lose the cause of a failure.
    np.save(SimpleNamespace(write=file.write), array, allow_pickle=False)
    return []
