"""The GPU engine, or the reason why there is none. CuPy is imported only if there is a card."""

import logging
import warnings
from functools import cache
from typing import TYPE_CHECKING

from octree_cli.engines.gpu.driver import cuda_version
from octree_cli.runtime.errors import DeviceError

if TYPE_CHECKING:
    from octree_cli.engines.gpu.engine import GpuEngine

log = logging.getLogger(__name__)


def gpu_engine() -> "GpuEngine":
    engine = _gpu_or_reason()
    if isinstance(engine, str):
        raise DeviceError(engine)
    return engine


@cache
def gpu_is_usable() -> bool:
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
