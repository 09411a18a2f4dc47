"""Working on many files at once."""

from collections import deque
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import closing, suppress
from pathlib import Path

from octree_cli.runtime import memory, progress

# Of memory for each byte of an input: LAZ has 5 to a point, and a deep tree 2,000.
_MOST_GROWTH = 400
_AT_ONCE = 3  # more threads only queue for the interpreter


def overlapping[Result](
    work: Callable[[int], Result], clouds: Sequence[str]
) -> Generator[Future[Result]]:
    """Works on several files at once, as far as memory surely allows, and yields them in order.

    So one is read while another is worked on and a third is written. `work` gets a file's number.
    """
    room = memory.available() / _MOST_GROWTH
    started: deque[tuple[Future[Result], int]] = deque()
    pool = ThreadPoolExecutor(_AT_ONCE, thread_name_prefix="octree-file")

    def oldest() -> Future[Result]:
        wait([future := started.popleft()[0]])
        return future

    try:
        for number, cloud in enumerate(clouds):
            size = _size_of(cloud)
            while started and (
                len(started) >= 2 * _AT_ONCE or size + sum(own for _, own in started) > room
            ):
                yield oldest()
            started.append((pool.submit(work, number), size))
        while started:
            yield oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def for_each_file[Result](
    label: str, work: Callable[[int], Result], clouds: Sequence[str]
) -> list[Result]:
    """The results of `overlapping`, with progress. The first error ends the work."""
    if len(clouds) == 1:
        return [work(0)]
    results = []
    with progress.task(label), closing(overlapping(work, clouds)) as futures:
        for future in futures:
            results.append(future.result())
            progress.report(len(results), len(clouds))
    return results


def _size_of(cloud: str) -> int:
    with suppress(OSError):  # reading it will say what is wrong
        return Path(cloud).stat().st_size
    return 0
