"""A cloud as pieces, so that statistics of the whole are written once for one piece or many."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from octree_cli.engines.searching import Index
from octree_cli.engines.transfer import to_host
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import Array, on_gpu
from octree_cli.space.bounds import Bounds

Values = dict[str, Array]  # with a row for each point

_HOST_PIECE = 1 << 18  # points. It is fixed, so that sums do not depend on the number of threads.


class Piece(NamedTuple):
    """Some finite points, in any order, and all on one device."""

    points: Array  # in true lengths
    rows: Array  # in the whole cloud
    values: Values


class Pieces(Protocol):
    @property
    def bounds(self) -> Bounds: ...

    def each[Summary](self, summarise: Callable[[Piece], Summary]) -> list[Summary]:
        """The function must be one that can be sent to a worker, and its result must be small."""


class IndexPieces(NamedTuple):
    """The points of an index, with values in its order. On the host, threads share its pieces."""

    of: Index
    values: Values

    @property
    def bounds(self) -> Bounds:
        boxes = to_host(self.of.boxes[0])  # of the root's children
        low, high = boxes[:3].min(axis=1).tolist(), boxes[3:].max(axis=1).tolist()
        return Bounds(low, high, len(self.of.rows))

    def each[Summary](self, summarise: Callable[[Piece], Summary]) -> list[Summary]:
        def of_block(block: slice) -> Summary:
            values = {name: array[block] for name, array in self.values.items()}
            return summarise(Piece(self.of.points[block], self.of.rows[block], values))

        count = len(self.of.rows)
        size = count if on_gpu(self.of.rows) else _HOST_PIECE
        return parallel.each(of_block, parallel.blocks(count, size))
