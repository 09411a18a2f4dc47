"""How much memory this process can still take."""

from pathlib import Path

from octree_cli.runtime.errors import TooLargeError

# Asking the system takes longer than a small build, and an answer for less would be noise.
_WORTH_CHECKING = 64 << 20

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
# By controller name (empty in cgroup v2): the limit's file, the usage's file, page cache entries.
_CGROUP_FILES = {
    "": ("memory.max", "memory.current", ("active_file", "inactive_file")),
    "memory": (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
}


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:.3g} TB"


def available() -> int:
    """Free bytes: the least that the machine, any container and `ulimit -v` have left."""
    import psutil

    rooms = [psutil.virtual_memory().available, *_room_in_cgroups()]
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        limit, _ = process.rlimit(psutil.RLIMIT_AS)
        if limit != psutil.RLIM_INFINITY:
            rooms.append(max(0, limit - process.memory_info().vms))
    return min(rooms)


def room_if_short_of(size: int) -> int | None:
    """The free bytes if `size` more do not fit, else None."""
    if size < _WORTH_CHECKING:
        return None
    room = available()
    return room if room < size else None


def require(size: int, purpose: str) -> None:
    """Refuse `size` bytes that are not free: the system would grant them, then kill the process."""
    if (room := room_if_short_of(size)) is not None:
        raise TooLargeError(
            f"{purpose} needs {size_text(size)} of memory, and {size_text(room)} is free"
        )


def _room_in_cgroups() -> list[int]:
    if not _OWN_CGROUPS.exists():
        return []
    rooms = []
    for line in _OWN_CGROUPS.read_text().splitlines():
        _, controller, group = line.split(":", 2)
        if controller not in _CGROUP_FILES:
            continue
        limit_file, usage_file, reclaimable = _CGROUP_FILES[controller]
        own = Path(group.lstrip("/"))
        for folder in (_CGROUP_ROOT / controller / level for level in (own, *own.parents)):
            try:
                limit = int((folder / limit_file).read_text())
                usage = int((folder / usage_file).read_text())
                stats = dict(map(str.split, (folder / "memory.stat").read_text().splitlines()))
            except OSError, ValueError:  # no such group, or a limit of "max"
                continue
            rooms.append(max(0, limit - usage + sum(int(stats.get(n, 0)) for n in reclaimable)))
    return rooms
