"""Which engine does the work."""

import logging
import warnings
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from octree_cli.arrays import Array, on_gpu
from octree_cli.driver import cuda_version
from octree_cli.engines.base import Engine
from octree_cli.errors import DataError, DeviceError, OutOfMemoryError, TooLargeError
from octree_cli.memory import size_text

if TYPE_CHECKING:
    from octree_cli.engines.gpu.engine import GpuEngine

log = logging.getLogger(__name__)

Result = TypeVar("Result")

last_used = ContextVar("last_used", default="cpu")  # by `first_that_fits`, for a command's summary


def cpu_engine() -> Engine:
    from octree_cli.engines.cpu.engine import CpuEngine

    return CpuEngine()


def gpu_engine() -> "GpuEngine":
    engine = _gpu_or_reason()
    if isinstance(engine, str):
        raise DeviceError(engine)
    return engine


def choose(device: str) -> Engine:
    """The engine to try first."""
    if device not in ("auto", "gpu", "cpu"):
        raise DataError(f"device must be 'auto', 'gpu' or 'cpu', not {device!r}")
    if device == "gpu" or (device == "auto" and _gpu_is_usable()):
        return gpu_engine()
    return cpu_engine()


def for_result_in(destination: Array, device: str) -> str:
    """A result that must end on a GPU gains nothing from leaving one that is too small."""
    return "gpu" if device == "auto" and on_gpu(destination) else device


def first_that_fits(device: str, work: Callable[[Engine], Result], subject: str) -> Result:
    """The result of `work` on an engine. "auto" leaves a GPU whose memory is too small."""
    engine = choose(device)
    last_used.set(engine.name)
    try:
        return work(engine)
    except MemoryError as error:
        if isinstance(error, TooLargeError) and not isinstance(error, OutOfMemoryError):
            raise  # no engine would do
        refusal = str(error) if isinstance(error, OutOfMemoryError) else None
    if (device, engine.name) != ("auto", "gpu"):
        raise TooLargeError(refusal or f"{shortage(engine)}, too little for {subject}")
    log.info("%s does not fit on the GPU; using the CPU", subject)
    return first_that_fits("cpu", work, subject)


def shortage(engine: Engine) -> str:
    return f"the {engine.name.upper()} has {size_text(engine.free_bytes())} of memory free"


@cache
def _gpu_is_usable() -> bool:
    engine = _gpu_or_reason()
    if isinstance(engine, str) and cuda_version():
        log.warning("using the CPU: %s", engine)
    return not isinstance(engine, str)


@cache
def _gpu_or_reason() -> "GpuEngine | str":
    version = cuda_version()
    if not version:
        return "no NVIDIA GPU with a working driver was found"
    if version < 12:
        return f"the NVIDIA driver supports CUDA {version}; install one for CUDA 12 or newer"
    try:
        with warnings.catch_warnings(action="ignore"):
            from octree_cli.engines.gpu.engine import GpuEngine

            return GpuEngine()
    except Exception as error:  # a broken CUDA install fails in many ways
        cause = next(filter(str.strip, str(error).replace("=", "").splitlines()), repr(error))
        if "out of memory" in cause.lower():
            return "the NVIDIA GPU has no free memory"
        return (
            f"there is an NVIDIA GPU, but CuPy does not work ({cause.strip()}); "
            f"run: pip install 'cupy-cuda{min(version, 13)}x[ctk]'"
        )
