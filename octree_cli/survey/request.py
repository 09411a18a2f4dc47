"""What a cluster is asked to do."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.runtime.checks import only_with, require_count, require_distance
from octree_cli.runtime.errors import ClusterError, DataError, Option
from octree_cli.runtime.limits import MAX_SHARD_POINTS
from octree_cli.tree.options import Options

LOCAL = "local"


@dataclass(frozen=True)
class ClusterSettings:
    scheduler: str
    workers: int | None
    memory_limit: int | None
    shard_points: int | None
    worker_timeout: float

    def __post_init__(self) -> None:
        require_count("shard_points", self.shard_points, 1, MAX_SHARD_POINTS)
        require_count("workers", self.workers)
        require_distance("worker_timeout", self.worker_timeout)
        local = {"workers": self.workers, "memory_limit": self.memory_limit}
        only_with(Option("scheduler", LOCAL), self.scheduler == LOCAL, **local)


@dataclass(frozen=True)
class Request:
    """A sharded build."""

    clouds: list[str]
    columns: str | None
    options: Options
    compress: bool
    device: str
    cluster: ClusterSettings
    selection: Selection = EVERY_POINT
    fields: bool | tuple[str, ...] = False


FileState = tuple[str, int, int, int]


def states_of(clouds: Iterable[str]) -> list[FileState]:
    """Each file's path, size and times. The status time reveals a copy that kept the date."""
    states = []
    for cloud in clouds:
        status = None if cloud == "-" else Path(cloud).stat()
        if status is None or not Path(cloud).is_file():
            kind = "tree" if Path(cloud).is_dir() else "pipe"
            raise DataError(f"{cloud}: workers can read only files, not a {kind}")
        times = status.st_mtime_ns, status.st_ctime_ns
        states.append((str(Path(cloud).absolute()), status.st_size, *times))
    return states


def require_unchanged(states: list[FileState]) -> None:
    for before, after in zip(states, states_of(path for path, *_ in states), strict=True):
        if before != after:
            raise DataError(f"{before[0]}: the file changed while it was read")


@contextmanager
def needing_dask() -> Iterator[None]:
    """Turn a failed import of the extra `distributed` into an error that says what to install."""
    try:
        yield
    except ImportError as missing:
        raise ClusterError(
            f"work on a cluster needs Dask ({missing})",
            "run: pip install distributed cryptography filelock",
        ) from None
