"""What the tree's integer types can hold."""

from octree_cli.runtime.errors import TooLargeError

MAX_DEPTH = 21
MAX_DEPTH_OF_SHORT_KEYS = 10
MAX_INDEX = 2**31 - 1
MAX_SHARD_POINTS = 2**29


def require_indexable(points: int) -> None:
    if points > MAX_INDEX:
        raise TooLargeError(f"{points:,} points are more than the limit of {MAX_INDEX:,}")
