"""Reducing the values of each node's points to one."""

import math

import numpy as np

from octree_cli.engines import choice
from octree_cli.engines.jobs import GREATEST, LEAST, REDUCED_TYPES, SUM, Runs
from octree_cli.runtime.arrays import Array, namespace, on_gpu
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.indexing import joined_ranges

_REDUCTIONS = {"mean": SUM, "sum": SUM, "min": LEAST, "max": GREATEST}
_LONGEST_RUN = 256


class Pooling:
    """A full node is reduced in pieces, and then those are, so that it keeps many threads busy.

    The pieces are the same on both engines, and so are the results, to the last bit.
    """

    def __init__(self, firsts: Array, counts: Array, rows: Array) -> None:
        xp, runs = namespace(rows), Runs(firsts.astype(np.int64), counts.astype(np.int64))
        self._counts, self._stages = runs.sizes, list[tuple[Array, Runs]]()
        while len(counts) and runs.sizes.max() > _LONGEST_RUN:
            pieces = (runs.sizes - 1) // _LONGEST_RUN + 1
            numbers, owners = joined_ranges(xp.zeros_like(pieces), pieces)
            skipped = _LONGEST_RUN * numbers
            sizes = xp.minimum(runs.sizes[owners] - skipped, _LONGEST_RUN)
            self._stages.append((rows, Runs(runs.starts[owners] + skipped, sizes)))
            rows, runs = (
                xp.arange(len(sizes), dtype=np.int32),
                Runs(pieces.cumsum() - pieces, pieces),
            )
        self._stages.append((rows, runs))

    def apply(self, values: Array, how: str) -> Array:
        """The result has the type that NumPy's function of that name would give."""
        if how not in _REDUCTIONS:
            raise refusal("how", "'mean', 'sum', 'min' or 'max'", repr(how))
        engine = choice.choose("gpu" if on_gpu(values) else "cpu")
        columns, kind = math.prod(values.shape[1:]), values.dtype.kind.replace("b", "i")
        wide = np.dtype(np.float64 if how == "mean" else f"{kind}8")
        is_ready = values.dtype.name in REDUCED_TYPES and values.dtype.kind == wide.kind
        reduced = values.astype(values.dtype.name if is_ready else wide, order="C", copy=False)
        reduced = reduced.reshape(len(values), columns)
        for rows, runs in self._stages:
            results = engine.empty((len(runs.sizes), columns), wide)
            engine.jobs.reduce_runs(reduced, rows, runs, _REDUCTIONS[how], results)
            reduced = results
        if how == "mean":
            reduced /= self._counts[:, None]
        dtype = getattr(np.zeros(1, values.dtype), how)().dtype
        return reduced.astype(dtype, copy=False).reshape(len(reduced), *values.shape[1:])
