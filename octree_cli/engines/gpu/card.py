"""The properties, side stream and constant tables of each GPU."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property

import cupy

from octree_cli.engines.gpu.copies import upload
from octree_cli.engines.gpu.launch import blocks_for
from octree_cli.engines.gpu.replies import Replies
from octree_cli.runtime.arrays import Array
from octree_cli.space import hilbert, marching
from octree_cli.space.adjacency import CHILD_TABLE, PARENT_TABLE


class Card:
    def __init__(self, device: int) -> None:
        attributes = cupy.cuda.Device(device).attributes
        self.processors: int = attributes["MultiProcessorCount"]
        self.shared_memory: int = attributes["MaxSharedMemoryPerBlockOptin"]
        self._side_stream = cupy.cuda.Stream(non_blocking=True)
        self.replies = Replies()
        self.tables = upload(PARENT_TABLE), upload(CHILD_TABLE)

    @cached_property
    def hilbert_table(self) -> Array:
        return upload(hilbert.table())

    @cached_property
    def marching_cases(self) -> Array:
        return upload(marching.cases())

    @contextmanager
    def beside(self, launch: Callable[[], None]) -> Iterator[None]:
        """Run `launch` on a side stream. Work queued after the context waits for it."""
        main = cupy.cuda.get_current_stream()
        self._side_stream.wait_event(main.record())
        try:
            with self._side_stream:
                launch()
            yield
        finally:
            main.wait_event(self._side_stream.record())

    def striding_blocks(self, items: int, per_processor: int = 4) -> int:
        """The grid for a kernel whose threads loop over the items."""
        return min(blocks_for(items), per_processor * self.processors)


_card = cache(Card)


def card_of(array: Array) -> Card:
    return _card(array.data.device_id)
