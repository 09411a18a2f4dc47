"""The public `Cloud`, and the functions that read files."""

import logging
from collections.abc import Iterable
from typing import Any

import numpy as np

from octree_cli.cloud import cloud as base
from octree_cli.cloud.fields import Fields, Points
from octree_cli.cloud.formats.paths import Target, cloud_files, output_format
from octree_cli.cloud.formats.reading import CloudFile
from octree_cli.cloud.formats.writing import left_out_note, write_cloud
from octree_cli.cloud.merging import merged
from octree_cli.cloud.transform import as_matrix, transformed
from octree_cli.jobs.convert import Convert
from octree_cli.jobs.inputs import Inputs
from octree_cli.runtime.errors import StrPath
from octree_cli.runtime.output import replacing

log = logging.getLogger(__name__)


class Cloud(base.Cloud):
    """Points, with fields that have a value for each, and a reference system.

    `cloud["intensity"]` gets or sets a field, and `cloud[rows_or_mask]` is a new cloud.
    """

    def to_crs(self, crs: Any) -> Cloud:
        """A new cloud, reprojected to a reference system such as "EPSG:25832"."""
        return _public(Convert(to_crs=crs).transform(self[:]))

    def transformed(self, matrix: Any) -> Cloud:
        """A new cloud, moved by a 4 by 4 matrix, with any normals turned."""
        return _public(transformed(self[:], as_matrix(matrix)))

    def write(self, path: StrPath, *, scalar_prefix: bool = False) -> None:
        """Write in the format of the extension. The file appears whole or not at all.

        Whatever that format cannot hold is named in a warning to the logger `octree_cli`.
        `scalar_prefix` names a PLY's fields `scalar_…`, as CloudCompare's command line needs.
        """
        output_format(path)  # refuses a wrong extension before a file is made
        cloud = self.replaced(unpacked=self._changed_fields())
        with replacing(path) as file:
            left_out = write_cloud(file, Target(path, scalar_prefix), cloud)
        for note in left_out_note(path, left_out):
            log.warning("%s", note)

    def _changed_fields(self) -> Fields:
        """The unpacked fields that differ from the LAS bytes.

        A LAS field that was only looked at is still written as its bytes.
        """
        packed = self.las.layout.names if self.las else ()

        def is_unchanged(name: str, values: Any) -> bool:
            stored = self.las.field(name) if self.las and name in packed else None
            return (
                stored is not None
                and stored.dtype == values.dtype
                and stored.tobytes() == values.tobytes()
            )

        return {name: v for name, v in self.unpacked.items() if not is_unchanged(name, v)}


def read(paths: StrPath | Iterable[StrPath], columns: str | None = None) -> Cloud:
    """The points of one or more files, in their order, with all their fields.

    paths: PLY, LAS, LAZ, text, .npy, PCD or E57 files, folders of those, or tree files; "-" is
        standard input.
    columns: for text, either the columns' names in order ("id,y,x,z") or the numbers of the
        x, y and z columns counted from 1 ("3,2,4").
    """
    cloud = Inputs(paths, columns).read()
    for note in cloud.origin.notes:
        log.warning("%s", note)
    return _public(cloud)


def read_points(paths: StrPath | Iterable[StrPath], columns: str | None = None) -> Points:
    """Only the coordinates of cloud files, as an (n, 3) array, which is quicker than `read`.

    The result is float32 if every file stores binary float32, else float64. Rows that are not
    finite stay, so that row numbers are those of the files.
    """
    clouds = [CloudFile(path, columns).read(with_fields=False) for path in cloud_files(paths)]
    return merged(clouds).points if clouds else np.empty((0, 3), np.float32)


def _public(cloud: base.Cloud) -> Cloud:
    """The same cloud as an instance of the public class."""
    public = Cloud(cloud.points)
    vars(public).update(vars(cloud))
    return public
