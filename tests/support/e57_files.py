"""E57 files with limits, which pye57's own writer sets from the values."""

import numpy as np
import pye57
from pye57 import libe57


def write_e57(path, *scans):
    """A scan has two points, and maps each field to its values and its limits, if any."""
    with pye57.E57(path, mode="w") as file:
        image = file.image_file
        for fields in scans:
            fields = {f"cartesian{axis}": ([0.0, 1.0], None) for axis in "XYZ"} | fields
            scan, prototype = libe57.StructureNode(image), libe57.StructureNode(image)
            limits, columns = {}, {}
            for name, (values, ends) in fields.items():
                columns[name] = np.array(values, np.float64)
                is_whole = isinstance(values[0], int)
                node = (
                    libe57.IntegerNode(image, 0, 0, 65535)
                    if is_whole
                    else libe57.FloatNode(image, 0)
                )
                prototype.set(name, node)
                kind = "colorLimits" if name.startswith("color") else "intensityLimits"
                for end, value in zip(("Minimum", "Maximum"), ends or (), strict=False):
                    group = limits.setdefault(kind, libe57.StructureNode(image))
                    group.set(name + end, libe57.FloatNode(image, value))
            points = libe57.CompressedVectorNode(image, prototype, libe57.VectorNode(image, True))
            for name, node in (limits | {"points": points}).items():
                scan.set(name, node)
            file.data3d.append(scan)
            buffers = libe57.VectorSourceDestBuffer()
            for name, column in columns.items():
                buffers.append(libe57.SourceDestBuffer(image, name, column, 2, True, True))
            writer = points.writer(buffers)
            writer.write(2)
            writer.close()
