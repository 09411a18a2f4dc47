"""Which engine does the work."""

import logging
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import ContextVar

from octree_cli.engines.base import Engine
from octree_cli.engines.gpu.probe import gpu_engine, gpu_is_usable
from octree_cli.runtime.arrays import Array, on_gpu
from octree_cli.runtime.checks import refusal
from octree_cli.runtime.errors import DeviceError, OutOfMemoryError, TooLargeError
from octree_cli.runtime.memory import size_text

log = logging.getLogger(__name__)


last_used = ContextVar("last_used", default="cpu")  # by `first_that_fits`, for a command's summary


def cpu_engine() -> Engine:
    from octree_cli.engines.cpu.engine import CpuEngine

    return CpuEngine()


def choose(device: str) -> Engine:
    """The engine to try first."""
    if device not in ("auto", "gpu", "cpu"):
        raise refusal("device", "'auto', 'gpu' or 'cpu'", repr(device))
    if device == "gpu" or (device == "auto" and gpu_is_usable()):
        return gpu_engine()
    return cpu_engine()


def start(device: str) -> None:
    """Does now what would delay the engine's first work. A missing GPU is reported only then."""
    with suppress(DeviceError):
        if choose(device).name == "cpu":
            from octree_cli.runtime.jit import load_runtime

            load_runtime()


def for_work(device: str, is_large: bool, *arrays: Array) -> str:
    """The device to use. "auto" leaves host arrays on the CPU unless the work `is_large`."""
    stays = device == "auto" and not is_large and not any(map(on_gpu, arrays))
    return "cpu" if stays else device


def for_result_in(destination: Array, device: str) -> str:
    """The device to use. If the result must end on a GPU, falling back to the CPU cannot help."""
    return "gpu" if device == "auto" and on_gpu(destination) else device


def first_that_fits[Result](device: str, work: Callable[[Engine], Result], subject: str) -> Result:
    """`work(engine)`. "auto" falls back to the CPU if the GPU is too small."""
    engine = choose(device)
    last_used.set(engine.name)
    try:
        return work(engine)
    except MemoryError as error:
        if isinstance(error, TooLargeError) and not isinstance(error, OutOfMemoryError):
            raise  # no engine would do
        message = error.args if isinstance(error, OutOfMemoryError) else ()
    if (device, engine.name) != ("auto", "gpu"):
        raise TooLargeError(*message or [f"{shortage(engine)}, too little for {subject}"])
    log.info("%s does not fit on the GPU; using the CPU", subject)
    return first_that_fits("cpu", work, subject)


def note_used(by_workers: Iterable[str]) -> None:
    last_used.set(" and ".join(sorted(set(by_workers))))


def shortage(engine: Engine) -> str:
    return f"the {engine.name.upper()} has {size_text(engine.free_bytes())} of memory free"
