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


def sort_by_keys(
    points: Array,
    finite: int,
    dtype: DTypeLike,
    bits: int,
    key_kernel: str,
    rule: tuple[Any, ...],
    hilbert: bool = False,
    grid: Grid | None = None,
) -> tuple[Array, Array]:
    """The sorted keys and their rows. `rule` and `grid` are for the kernel in `keys.cu`."""
    count, key_size = len(points), np.dtype(dtype).itemsize
    card = card_of(points)
    items = sources.sort_items(key_size, card.shared_memory)
    tile = SORT_BLOCK * items
    passes, tiles = blocks_for(bits, RADIX_BITS), blocks_for(count, tile)
    tally_bytes = 4 * (passes + 1 + passes * tiles) << RADIX_BITS
    tally = cupy.cuda.alloc(tally_bytes)
    tally.memset_async(0, tally_bytes)

    # The spare pairs lie in a block as large as the points, which the gather takes over.
    result = cupy.ndarray((count,), dtype), cupy.ndarray((count,), np.int32)
    block = cupy.cuda.alloc(points.nbytes)
    spare = block, block + count * key_size
    source, target = (spare, result) if passes % 2 else (result, spare)

    sizes = {"real_size": points.itemsize, "key_size": key_size, "items": int(hilbert)}
    kernel("keys", key_kernel, **sizes)(
        grid or card.striding_blocks(count), BLOCK, points, count, passes, source[0], tally, *rule
    )
    sort_pass = kernel("sort", "sort_pass", key_size=key_size, items=items)
    for index in range(passes):
        sort_pass(
            blocks_for(count, tile), SORT_BLOCK,
            *source, count, index, passes, tiles, tally, *target,
            shared=tile * (key_size + 4),
        )  # fmt: skip
        source, target, count = target, source, finite
    return result if finite == len(points) else (result[0][:finite], result[1][:finite])
