"""The same points, perhaps moved or reprojected. The pipeline merges and writes them."""

from typing import Any

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.crs import ReferenceSystem
from octree_cli.cloud.formats.writing import left_out_note
from octree_cli.cloud.transform import Matrix, transformed
from octree_cli.jobs.inputs import Inputs
from octree_cli.jobs.job import PointwiseJob, Report
from octree_cli.jobs.outputs import Destination, Outputs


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

    def write_meshes(self, inputs: Inputs, to: Destination, outputs: Outputs) -> list[str]:
        """Write the inputs with their faces, which the pipeline would not keep. Returns notes."""
        from octree_cli.cloud.formats.writers.mesh import write_cloud_as_mesh

        parts = [Inputs(file.name) for file in inputs.files] if to.is_folder else [inputs]
        notes, left_out = list[str](), list[str]()
        for part, target in zip(parts, to.targets, strict=True):
            cloud, faces = part.with_triangles()
            notes += cloud.origin.notes
            with outputs.file(target) as file:
                left_out += write_cloud_as_mesh(file, target, self.transform(cloud), faces)
        return notes + left_out_note(to.name, list(dict.fromkeys(left_out)))
