"""The workers of a cluster. Each is checked when it joins, and a wait for one has a limit."""

import logging
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import distributed
from distributed.system import MEMORY_LIMIT

from octree_cli.runtime.checksum import package_checksum
from octree_cli.runtime.errors import ClusterError, Option, Phrase, TooLargeError
from octree_cli.runtime.memory import size_text

log = logging.getLogger(__name__)


USABLE = 0.75  # of a worker's limit; Dask pauses it at 0.8
_IDLE_WORKER_BYTES = 300 * 10**6
_LEAST_TASK_BYTES = 32 * 10**6
_SECONDS_TO_ANSWER = 30
_SAME_VERSIONS = "install the same versions of Python, Dask and octree-cli on every machine"


class Roster:
    def __init__(self, client: Any, shared_file: Path, timeout: float) -> None:
        self._client, self._shared_file, self._timeout = client, shared_file, timeout
        self._checked: dict[str, tuple[int, int]] = {}  # by address: threads, and bytes for a task
        self._empty_since: float | None = None
        with _asking("the scheduler"):
            # It unpickles the tasks too.
            versions = client.run_on_scheduler(_versions, callback_timeout=_SECONDS_TO_ANSWER)
        _require_same("the scheduler", versions)

    @property
    def threads(self) -> int:
        return sum(threads for threads, _ in self._checked.values())

    @property
    def task_bytes(self) -> int:
        return min(size for _, size in self._checked.values())

    def call(self) -> bool:
        """Check new workers, and return whether any runs. Raises if none has for too long."""
        client = self._client
        with _asking("the scheduler"):
            running = client.sync(
                client.scheduler.ncores_running, callback_timeout=_SECONDS_TO_ANSWER
            )
        if new := [address for address in running if address not in self._checked]:
            self._check(new)
        if self._checked.keys() & running:
            self._empty_since = None
            return True
        if self._empty_since is None:
            self._empty_since = time.monotonic()
            log.info("the cluster has no running worker; waiting up to %g s for one", self._timeout)
        elif time.monotonic() - self._empty_since > self._timeout:
            raise ClusterError(
                f"the cluster has had no running worker for {self._timeout:g} s",
                f"if workers cannot join, {_SAME_VERSIONS}",
                Phrase("to wait longer, give {}", Option("worker_timeout")),
            )
        return False

    def _check(self, addresses: list[str]) -> None:
        with _asking("a worker"):
            reports = self._client.run(
                _report,
                self._shared_file,
                workers=addresses,
                on_error="return",
                callback_timeout=2 * _SECONDS_TO_ANSWER,
            )
        for address, report in reports.items():
            if isinstance(report, OSError):  # it has left again
                continue
            if isinstance(report, Exception):
                raise ClusterError(
                    f"the worker {address} cannot run octree-cli: {report}", _SAME_VERSIONS
                )
            versions, sees_file, limit, threads = report
            _require_same(f"the worker {address}", versions)
            if not sees_file:
                raise ClusterError(
                    f"the worker {address} does not see {self._shared_file.parent}; the inputs and "
                    "the output must have the same paths on every machine"
                )
            self._checked[address] = threads, task_bytes(limit, threads)


def run_if_suited[Result](
    checksum: int, shared_file: Path, task: Callable[[], Result]
) -> Result | TooLargeError:
    """Run a task after checking this worker, which may get tasks before the roster has seen it.

    A TooLargeError is returned, since Dask would lose its type if it were raised.
    """
    if package_checksum() != checksum or not shared_file.exists():
        raise ClusterError("a worker has another version of octree-cli, or does not see the output")
    try:
        return task()
    except TooLargeError as error:
        return TooLargeError(*error.args)


def task_bytes(limit: int, threads: int) -> int:
    """The memory that each task may use in a worker. Raises if that is too little."""
    room = int(USABLE * limit - _IDLE_WORKER_BYTES) // threads
    if room < _LEAST_TASK_BYTES:
        least = (_IDLE_WORKER_BYTES + threads * _LEAST_TASK_BYTES) / USABLE
        raise ClusterError(
            f"a worker is limited to {size_text(limit)}, and needs at least {size_text(least)}"
        )
    return room


def _versions() -> dict[str, Any]:
    python = "{}.{}".format(*sys.version_info)
    return {"Python": python, "Dask": distributed.__version__, "octree-cli": package_checksum()}


def _require_same(who: str, versions: dict[str, Any]) -> None:
    for name, own in _versions().items():
        if (theirs := versions[name]) != own:
            which = f": {theirs}, where this machine has {own}" * isinstance(own, str)
            raise ClusterError(f"{who} has another version of {name}{which}", _SAME_VERSIONS)


def _report(shared_file: Path, dask_worker: Any) -> tuple[dict[str, Any], bool, int, int]:
    """A worker's versions, whether it sees the file, its memory limit and its threads."""
    limit = dask_worker.memory_manager.memory_limit or MEMORY_LIMIT
    return _versions(), shared_file.exists(), limit, dask_worker.state.nthreads


@contextmanager
def _asking(who: str) -> Iterator[None]:
    try:
        yield
    except TimeoutError:
        raise ClusterError(
            f"{who} does not answer", f"if it is running, {_SAME_VERSIONS}"
        ) from None
    except (OSError, AttributeError) as error:  # a client that lost its scheduler has None for it
        raise ClusterError(f"the cluster stopped or dropped the work: {error}") from None
    except Exception as error:  # an ImportError over there arrives as this
        raise ClusterError(
            f"{who} cannot run octree-cli[distributed]: {error}", _SAME_VERSIONS
        ) from None
