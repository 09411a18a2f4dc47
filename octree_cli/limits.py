"""What the tree's integer types can hold."""

import operator

from octree_cli.errors import DataError, TooLargeError

MAX_DEPTH = 21
MAX_DEPTH_OF_SHORT_KEYS = 10
MAX_INDEX = 2**31 - 1
MAX_SHARD_POINTS = 2**29


def require_count(name: str, value: int, least: int = 1, most: int = MAX_INDEX) -> None:
    if not least <= operator.index(value) <= most:
        raise DataError(f"{name} must be {least} to {most}, not {value}")


def require_indexable(points: int) -> None:
    if points > MAX_INDEX:
        raise TooLargeError(f"{points:,} points are more than the limit of {MAX_INDEX:,}")
