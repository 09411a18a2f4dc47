"""The limits that the manual states."""

from octree_cli.runtime.errors import DataError, TooLargeError

MAX_DEPTH = 21
MAX_DEPTH_OF_SHORT_KEYS = 10
MAX_MESH_DEPTH = 19
MAX_INDEX = 2**31 - 1
MAX_SHARD_POINTS = 2**29
MAX_FIELDS = 4096
WORKER_TIMEOUT = 60.0  # seconds that a sharded build waits while it has no worker, by default


def require_indexable(points: int) -> None:
    if points > MAX_INDEX:
        raise TooLargeError(f"{points:,} points are more than the limit of {MAX_INDEX:,}")


def require_few_fields(fields: int) -> None:
    if fields > MAX_FIELDS:
        raise DataError(f"a point has {fields:,} or more values, and the limit is {MAX_FIELDS:,}")
