"""Making keys and sorting them: buffers and launch shapes."""

from typing import Any

import cupy
import numpy as np
from numpy.typing import DTypeLike

from octree_cli.engines.gpu import sources
from octree_cli.engines.gpu.card import card_of
from octree_cli.engines.gpu.launch import Grid, blocks_for, kernel
from octree_cli.engines.gpu.sources import BLOCK, RADIX_BITS, SORT_BLOCK
from octree_cli.runtime.arrays import Array


class Keys:
    """A key for each point, to be sorted. `rule` and `grid` are for the kernel in `keys.cu`."""

    def __init__(
        self,
        points: Array,
        dtype: DTypeLike,
        bits: int,
        key_kernel: str,
        rule: tuple[Any, ...],
        hilbert: bool = False,
        grid: Grid | None = None,
    ) -> None:
        count, card = len(points), card_of(points)
        self._keys = cupy.ndarray((count,), dtype)
        key_size = self._keys.itemsize
        self._items = sources.sort_items(key_size, card.shared_memory)
        self._passes = passes = blocks_for(bits, RADIX_BITS)
        self._tiles = blocks_for(count, SORT_BLOCK * self._items)
        tally_bytes = 4 * (passes + 1 + passes * self._tiles) << RADIX_BITS
        self._tally = cupy.cuda.alloc(tally_bytes)
        self._tally.memset_async(0, tally_bytes)

        # The spare pairs lie in a block as large as the points, which the gather takes over.
        self._spare = cupy.cuda.alloc(points.nbytes)
        unsorted = self._spare if passes % 2 else self._keys
        sizes = {"real_size": points.itemsize, "key_size": key_size, "items": int(hilbert)}
        kernel("keys", key_kernel, **sizes)(
            grid or card.striding_blocks(count), BLOCK,
            points, count, passes, unsorted, self._tally, *rule,
        )  # fmt: skip

    def sorted(self, finite: int) -> tuple[Array, Array]:
        """The keys of the `finite` finite points, and the row of each."""
        keys, passes = self._keys, self._passes
        count, key_size = len(keys), keys.itemsize
        rows = cupy.ndarray((count,), np.int32)
        spare = self._spare, self._spare + count * key_size
        pairs = (*spare, keys, rows) if passes % 2 else (keys, rows, *spare)

        at_once = self._tiles <= card_of(keys).processors
        name = "sort_all_passes" if at_once else "sort_next_pass"
        sort = kernel("sort", name, key_size=key_size, items=self._items)
        for _ in range(1 if at_once else passes):
            sort(
                self._tiles, SORT_BLOCK, *pairs, count, finite, passes, self._tally,
                shared=SORT_BLOCK * self._items * (key_size + 4),
            )  # fmt: skip
        return (keys, rows) if finite == count else (keys[:finite], rows[:finite])
