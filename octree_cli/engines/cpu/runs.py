"""The kernel that reduces runs of rows."""

import numpy as np

from octree_cli.engines.jobs import LEAST, SUM, Runs
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel


@kernel
def reduce_runs(values: Array, rows: Array, runs: Runs, how: int, results: Array) -> None:
    columns = values.shape[1]
    for run in range(len(results)):
        start = runs.starts[run]
        for column in range(columns):
            results[run, column] = values[rows[start], column]
        for at in range(start + 1, start + runs.sizes[run]):
            row = np.uint64(rows[at])
            if how == SUM:
                for column in range(columns):
                    results[run, column] += values[row, column]
            elif how == LEAST:
                for column in range(columns):
                    results[run, column] = np.minimum(results[run, column], values[row, column])
            else:
                for column in range(columns):
                    results[run, column] = np.maximum(results[run, column], values[row, column])
