"""Copies between host and GPU, through small pinned buffers.

A copy to or from ordinary memory is several times slower than one through pinned memory, and
pinning a whole array costs more than it saves. While one buffer is in transit, the host works
on the other.
"""

from collections.abc import Callable, Iterator
from typing import Any

import cupy
import cupyx
from numpy.typing import NDArray

from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import BLOCK_BYTES, Array, parallel_copy

_THREAD_BLOCK_BYTES = 2 << 20


def download(blocks: list[Array]) -> Iterator[NDArray[Any]]:
    """Each block on the host, valid until the next is asked for. The first is the largest."""
    if not blocks:
        return
    device = blocks[0].device
    with device:
        stream = cupy.cuda.get_current_stream()
        buffers = [cupyx.empty_like_pinned(block) for block in blocks[:2]]

    def fetch(index: int) -> NDArray[Any]:
        target: NDArray[Any] = buffers[index % 2][: blocks[index].size]
        with device:
            blocks[index].get(stream, out=target, blocking=False)
        return target

    try:
        arriving = fetch(0)
        for index in range(1, len(blocks) + 1):
            stream.synchronize()
            arrived = arriving
            if index < len(blocks):
                arriving = fetch(index)
            yield arrived
    finally:
        stream.synchronize()  # a buffer must not go back to the pool while it is being filled


def downloader(array: Array) -> Callable[[slice, NDArray[Any]], None]:
    """As `transfer.host_copier`."""
    with array.device:
        stream, step = cupy.cuda.get_current_stream(), _THREAD_BLOCK_BYTES // array.itemsize
        stream.synchronize()  # to other threads, the default stream may be another

    def fetch(part: slice, target: NDArray[Any]) -> None:
        with array.device:
            buffer = cupyx.empty_pinned(step, array.dtype)
            for block in parallel.blocks(len(target), step):
                arriving = buffer[: block.stop - block.start]
                array[part][block].get(stream, out=arriving)
                target[block] = arriving

    return fetch


def download_into(host: NDArray[Any], array: Array) -> None:
    """Both are flat. Each thread fetches a part, since page faults are slower than the bus."""
    fetch, parts = (
        downloader(array),
        parallel.parts(len(host), _THREAD_BLOCK_BYTES // host.itemsize),
    )
    parallel.each(lambda part: fetch(part, host[part]), parts)


def upload(host: NDArray[Any]) -> Array:
    array = cupy.empty(host.shape, host.dtype)
    source, target = host.reshape(-1), array.reshape(-1)
    step = BLOCK_BYTES // host.itemsize
    stream = cupy.cuda.get_current_stream()
    buffers = [cupyx.empty_pinned(min(step, host.size), host.dtype) for _ in range(2)]
    for index, start in enumerate(range(0, host.size, step)):
        block = source[start : start + step]
        buffer = buffers[index % 2][: len(block)]
        parallel_copy(buffer, block)
        stream.synchronize()
        target[start : start + step].set(buffer, stream)
    stream.synchronize()
    return array
