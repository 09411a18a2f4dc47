"""What a sharded build is asked to do."""

from dataclasses import dataclass
from pathlib import Path

from octree_cli.errors import DataError, StrPath
from octree_cli.limits import MAX_SHARD_POINTS, require_count
from octree_cli.steps import Options


@dataclass(frozen=True)
class Order:
    clouds: list[StrPath]
    columns: str | None
    options: Options
    compress: bool
    device: str
    shard_points: int | None

    def __post_init__(self) -> None:
        if self.shard_points is not None:
            require_count("shard_points", self.shard_points, 1, MAX_SHARD_POINTS)

    def input_states(self) -> list[tuple[str, int, int, int]]:
        """The time of the last status change also shows a copy that kept the size and the date."""
        states = []
        for cloud in self.clouds:
            status = None if cloud == "-" else Path(cloud).stat()
            if status is None or not Path(cloud).is_file():
                raise DataError(f"{cloud}: workers can read only files, not a pipe or a folder")
            times = status.st_mtime_ns, status.st_ctime_ns
            states.append((str(Path(cloud).absolute()), status.st_size, *times))
        return states
