"""A Dask cluster, as a way to call functions on workers that share the client's files."""

import logging
import math
import os
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty
from typing import Any

import dask
import distributed
from distributed.system import MEMORY_LIMIT
from distributed.versions import VersionMismatchWarning

from octree_cli.engines import choice
from octree_cli.runtime import parallel, progress
from octree_cli.runtime.checksum import package_checksum
from octree_cli.runtime.errors import ClusterError, Option, Phrase, TooLargeError
from octree_cli.survey.request import LOCAL, ClusterSettings
from octree_cli.survey.roster import USABLE, Roster, run_if_suited, task_bytes

_USUAL_WORKER_BYTES = 2 * 10**9
_MOST_LOCAL_WORKERS = 8
_SECONDS_BETWEEN_ROLL_CALLS = 1.0
_HANDSHAKE_TRIES = 5
_LOCAL_SETTINGS = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    # With one heap that is kept, each task works in the memory of the last, without page faults.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 1 << 28,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_MAX_": 0,
    "distributed.nanny.pre-spawn-environ.MALLOC_ARENA_MAX": 1,
}


class Cluster:
    def __init__(self, client: Any, shared_file: Path, worker_timeout: float) -> None:
        self._client, self._shared_file = client, shared_file
        self._roster = Roster(client, shared_file, worker_timeout)
        while not self._roster.call():
            time.sleep(_SECONDS_BETWEEN_ROLL_CALLS / 10)
        self.threads, self.task_bytes = self._roster.threads, self._roster.task_bytes

    def fitting(self, size: int) -> int:
        """How many items of `size` bytes a task has room for, rounded down to a power of two."""
        return 1 << int(math.log2(self.task_bytes / size))

    def require_device(self, device: str) -> None:
        """Raise if a worker lacks the GPU that is asked for, before a long read starts."""
        if device not in ("auto", "cpu"):
            self.each("probe", [partial(_require_device, device)])

    def as_done[Result](
        self, name: str, tasks: Sequence[Callable[[], Result]], subjects: Sequence[str] = ()
    ) -> Iterator[tuple[int, Result]]:
        """The index and the result of each task. Dask repeats those of a worker that dies."""
        batch = os.urandom(4).hex()
        places = {f"{name}-{batch}{place:08x}": place for place in range(len(tasks))}
        guarded = partial(run_if_suited, package_checksum(), self._shared_file)
        futures = self._client.map(guarded, tasks, key=list(places))
        for done, future in enumerate(self._finished(futures), 1):
            try:
                result = future.result()
            except distributed.KilledWorker as error:
                subject = subjects[places[future.key]] if subjects else f"a {name} task"
                raise ClusterError(
                    f"{error.allowed_failures + 1} workers died on {subject}",
                    Phrase(
                        "if they ran out of memory, give them more, or a smaller {}",
                        Option("shard_points"),
                    ),
                ) from None
            except Exception:
                self._roster.call()  # an unsuited worker is the better explanation
                raise
            if isinstance(result, TooLargeError):
                raise result
            future.release()  # or Dask would compute it again if its worker died
            yield places[future.key], result
            progress.report(done, len(tasks))

    def _finished(self, futures: list[Any]) -> Iterator[Any]:
        """Each future once it is done. Dask itself would wait for ever without workers."""
        finished = distributed.as_completed(futures, loop=self._client.loop).queue
        due = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS
        waiting = len(futures)
        while waiting:
            try:
                future = finished.get(timeout=_SECONDS_BETWEEN_ROLL_CALLS)
            except Empty:
                future = None
            if time.monotonic() > due:
                self._roster.call()
                due = time.monotonic() + _SECONDS_BETWEEN_ROLL_CALLS
            if future is not None:
                waiting -= 1
                yield future

    def each[Result](
        self, name: str, tasks: Sequence[Callable[[], Result]], subjects: Sequence[str] = ()
    ) -> list[Result]:
        results = dict(self.as_done(name, tasks, subjects))
        return [results[place] for place in range(len(tasks))]


def _require_device(device: str) -> None:
    choice.choose(device)


@contextmanager
def connect(request: ClusterSettings, shared_file: Path) -> Iterator[Cluster]:
    scheduler, local = request.scheduler, (request.workers, request.memory_limit)
    with ExitStack() as stack:
        address = _start(stack, *local) if scheduler == LOCAL else scheduler
        try:
            client = stack.enter_context(_client(address))
        except (OSError, ValueError, TypeError, AssertionError, LookupError) as error:
            raise ClusterError(
                f"no Dask scheduler answers at {scheduler}: {error}",
                f"if one runs there, it needs version {distributed.__version__}",
            ) from None
        try:
            yield Cluster(client, shared_file, request.worker_timeout)
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ClusterError(f"the cluster stopped or dropped the work: {error}") from None


def _client(address: Any) -> Any:
    """A connected client. Dask's handshake fails if news of other tasks arrives with it."""
    with warnings.catch_warnings(action="ignore", category=VersionMismatchWarning):
        for _ in range(_HANDSHAKE_TRIES - 1):
            with suppress(AssertionError):
                return distributed.Client(address, set_as_default=False)
            time.sleep(0.1)
        return distributed.Client(address, set_as_default=False)


def _start(stack: ExitStack, workers: int | None, memory_limit: int | None) -> Any:
    """Start a local cluster on loopback, with its own TLS keys: Dask runs any code for a client."""
    room = int(USABLE * MEMORY_LIMIT)
    that_fit = max(1, room // (memory_limit or _USUAL_WORKER_BYTES))
    workers = workers or min(parallel.THREADS, _MOST_LOCAL_WORKERS, that_fit)
    memory_limit = memory_limit or room // workers
    task_bytes(memory_limit, 1)  # such workers would die as they start
    folder = stack.enter_context(
        tempfile.TemporaryDirectory(prefix="octree-", ignore_cleanup_errors=True)
    )
    stack.enter_context(dask.config.set(_LOCAL_SETTINGS | {"temporary-directory": folder}))
    cluster = distributed.LocalCluster(
        host="127.0.0.1",
        security=True,
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        silence_logs=logging.CRITICAL,
        preload=[__name__],
    )
    return stack.enter_context(cluster)


def dask_setup(worker: Any) -> None:
    """Dask calls this in each local worker. Ctrl-C is for the client, which then stops them."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
