"""A Dask cluster, as a way to call functions on workers that share the client's files."""

import logging
import operator
import os
import signal
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, TypeVar

import dask
import distributed
from distributed.system import MEMORY_LIMIT

from octree_cli.runtime import parallel, progress
from octree_cli.runtime.checksum import package_checksum
from octree_cli.runtime.errors import ClusterError, Option, Phrase
from octree_cli.runtime.memory import size_text
from octree_cli.survey.request import LOCAL

log = logging.getLogger(__name__)

Result = TypeVar("Result")

_USUAL_WORKER_BYTES = 2 * 10**9
_MOST_LOCAL_WORKERS = 8
_IDLE_WORKER_BYTES = 300 * 10**6
_USABLE = 0.75  # of its limit; Dask pauses a worker at 0.8
_LEAST_TASK_BYTES = 32 * 10**6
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
    def __init__(self, client: Any, shared_file: Path) -> None:
        self._client = client
        if not client.nthreads():
            log.info("waiting for a worker")
            client.wait_for_workers(1)
        try:
            client.run_on_scheduler(package_checksum)  # it unpickles the tasks too
            workers = client.run(_report, shared_file)
        except Exception as error:  # a worker's ImportError arrives as this
            raise ClusterError(
                f"the scheduler and every worker must run octree-cli[distributed]: {error}"
            ) from None
        for address, (checksum, sees_file, _, _) in workers.items():
            if checksum != package_checksum():
                raise ClusterError(f"the worker {address} has another version of octree-cli")
            if not sees_file:
                raise ClusterError(
                    f"the worker {address} does not see {shared_file.parent}; the inputs and the "
                    "output must have the same paths on every machine"
                )
        self.threads: int = sum(threads for *_, threads in workers.values())
        self.task_bytes = min(
            _task_bytes(limit, threads) for *_, limit, threads in workers.values()
        )

    def as_done(
        self, name: str, tasks: Sequence[Callable[[], Result]], subjects: Sequence[str] = ()
    ) -> Iterator[tuple[int, Result]]:
        """The index and the result of each task. Dask repeats those of a worker that dies."""
        batch = os.urandom(4).hex()
        places = {f"{name}-{batch}{place:08x}": place for place in range(len(tasks))}
        waiting = distributed.as_completed(loop=self._client.loop)
        waiting.update(self._client.map(operator.call, tasks, key=list(places)))
        for done, future in enumerate(waiting, 1):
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
            future.release()  # or Dask would compute it again if its worker died
            yield places[future.key], result
            progress.report(done, len(tasks))

    def each(
        self, name: str, tasks: Sequence[Callable[[], Result]], subjects: Sequence[str] = ()
    ) -> list[Result]:
        results = dict(self.as_done(name, tasks, subjects))
        return [results[place] for place in range(len(tasks))]


@contextmanager
def connect(
    scheduler: str, workers: int | None, memory_limit: int | None, shared_file: Path
) -> Iterator[Cluster]:
    with ExitStack() as stack:
        address = _start(stack, workers, memory_limit) if scheduler == LOCAL else scheduler
        try:
            client = stack.enter_context(distributed.Client(address, set_as_default=False))
        except (OSError, ValueError, TypeError) as error:
            raise ClusterError(f"no Dask scheduler answers at {scheduler}: {error}") from None
        try:
            yield Cluster(client, shared_file)
        except (CancelledError, distributed.comm.CommClosedError) as error:
            raise ClusterError(f"the cluster stopped or dropped the work: {error}") from None


def _start(stack: ExitStack, workers: int | None, memory_limit: int | None) -> Any:
    """A local cluster on loopback, with its own TLS keys: Dask runs any code for a client."""
    room = int(_USABLE * MEMORY_LIMIT)
    that_fit = max(1, room // (memory_limit or _USUAL_WORKER_BYTES))
    workers = workers or min(parallel.THREADS, _MOST_LOCAL_WORKERS, that_fit)
    memory_limit = memory_limit or room // workers
    _task_bytes(memory_limit, 1)  # such workers would die as they start
    folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="octree-"))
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


def _report(shared_file: Path, dask_worker: Any) -> tuple[int, bool, int, int]:
    limit = dask_worker.memory_manager.memory_limit or MEMORY_LIMIT
    return package_checksum(), shared_file.exists(), limit, dask_worker.state.nthreads


def _task_bytes(limit: int, threads: int) -> int:
    room = int(_USABLE * limit - _IDLE_WORKER_BYTES) // threads
    if room < _LEAST_TASK_BYTES:
        least = (_IDLE_WORKER_BYTES + threads * _LEAST_TASK_BYTES) / _USABLE
        raise ClusterError(
            f"a worker is limited to {size_text(limit)}, and needs at least {size_text(least)}"
        )
    return room
