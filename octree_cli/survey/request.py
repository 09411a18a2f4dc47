"""What a sharded build is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from octree_cli.cloud.selection import EVERY_POINT, Selection
from octree_cli.runtime.checks import only_with, require_count, require_distance
from octree_cli.runtime.errors import DataError, Option
from octree_cli.runtime.limits import MAX_SHARD_POINTS
from octree_cli.tree.options import Options

LOCAL = "local"


@dataclass(frozen=True)
class Request:
    clouds: list[str]
    columns: str | None
    options: Options
    compress: bool
    device: str
    scheduler: str
    workers: int | None
    memory_limit: int | None
    shard_points: int | None
    worker_timeout: float
    selection: Selection = EVERY_POINT
    fields: bool | tuple[str, ...] = False

    def __post_init__(self) -> None:
        require_count("shard_points", self.shard_points, 1, MAX_SHARD_POINTS)
        require_count("workers", self.workers)
        require_distance("worker_timeout", self.worker_timeout)
        local = {"workers": self.workers, "memory_limit": self.memory_limit}
        only_with(Option("scheduler", LOCAL), self.scheduler == LOCAL, **local)

    def input_states(self) -> list[tuple[str, int, int, int]]:
        """Each input's path, size and times. The status time reveals a copy that kept the date."""
        states = []
        for cloud in self.clouds:
            status = None if cloud == "-" else Path(cloud).stat()
            if status is None or not Path(cloud).is_file():
                raise DataError(f"{cloud}: workers can read only files, not a pipe or a tree")
            times = status.st_mtime_ns, status.st_ctime_ns
            states.append((str(Path(cloud).absolute()), status.st_size, *times))
        return states
