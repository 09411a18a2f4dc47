"""The points whose fields meet some conditions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.selection import Selection
from octree_cli.jobs.job import PointwiseJob, Report


@dataclass(frozen=True)
class Select(PointwiseJob):
    selection: Selection

    def check(self, heads: Sequence[Cloud]) -> None:
        self.selection.require_fields(heads)

    def transform(self, chunk: Cloud) -> Cloud:
        return chunk.take(np.flatnonzero(self.selection.mask(chunk)))

    def report(self, rows_before: int, rows_after: int) -> Report:
        is_surprising = rows_before and not rows_after
        notes = ["no point meets the conditions"] if is_surprising else []
        return Report({"selected": rows_after}, notes)
