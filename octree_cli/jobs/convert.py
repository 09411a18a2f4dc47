"""The same points, perhaps moved or reprojected. The pipeline merges and writes them."""

from typing import Any

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.transform import Matrix, transformed
from octree_cli.jobs.job import PointwiseJob, Report


class Convert(PointwiseJob):
    def __init__(self, crs: Any = None, to_crs: Any = None, matrix: Matrix | None = None) -> None:
        """`crs` replaces any declared system. The cloud moves by `matrix`, then to `to_crs`."""
        self._matrix = matrix
        self._assigned = None if crs is None else ReferenceSystem.of(crs)
        self._target = None if to_crs is None else ReferenceSystem.of(to_crs, "to_crs")

    def transform(self, chunk: Cloud) -> Cloud:
        if self._assigned:
            if chunk.system and not (chunk.crs and chunk.system.matches(self._assigned)):
                chunk = chunk.with_left_out(f"the source's reference system ({chunk.system.label})")
            chunk = chunk.replaced(system=self._assigned)
        if self._matrix is not None:
            chunk = transformed(chunk, self._matrix)
        if self._target is None:
            return chunk
        from octree_cli.cloud.reprojection import reprojected

        return reprojected(chunk, self._target)

    def report(self, rows_before: int, rows_after: int) -> Report:
        return Report({"kept": rows_after})
