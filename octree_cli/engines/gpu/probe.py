"""The GPU engine, or the reason why there is none. CuPy is imported only if there is a card."""

import logging
import warnings
from functools import cache
from importlib.util import find_spec
from typing import TYPE_CHECKING

from octree_cli.engines.gpu.driver import compute_capability, cuda_version
from octree_cli.runtime import forks
from octree_cli.runtime.errors import DeviceError

if TYPE_CHECKING:
    from octree_cli.engines.gpu.engine import GpuEngine

log = logging.getLogger(__name__)

_OLDEST_CARD, _OLDEST_FOR_CUDA_13 = (7, 0), (7, 5)  # compute capabilities


def gpu_engine() -> GpuEngine:
    engine = _gpu_or_reason()
    if isinstance(engine, str):
        raise DeviceError(engine)
    return engine


def require_card() -> None:
    """Refuses a missing card or CuPy, without the wait for a card that is there to start."""
    if not (cuda_version() and find_spec("cupy")):
        gpu_engine()


@cache
def gpu_is_usable() -> bool:
    engine = _gpu_or_reason()
    if isinstance(engine, str) and cuda_version():
        log.warning("using the CPU: %s", engine)
    return not isinstance(engine, str)


@cache
def _gpu_or_reason() -> GpuEngine | str:
    version = cuda_version()
    if not version:
        return "no NVIDIA GPU with a working driver was found"
    if version < 12:
        return f"the NVIDIA driver supports CUDA {version}; install one for CUDA 12 or newer"
    capability = compute_capability() or _OLDEST_FOR_CUDA_13
    if capability < _OLDEST_CARD:
        own, least = (".".join(map(str, pair)) for pair in (capability, _OLDEST_CARD))
        return f"the NVIDIA GPU is too old: its compute capability is {own}, and {least} is needed"
    try:
        with warnings.catch_warnings(action="ignore"):
            from octree_cli.engines.gpu.engine import GpuEngine

            return GpuEngine()
    except Exception as error:  # a broken CUDA install fails in many ways
        cause = next(filter(str.strip, str(error).replace("=", "").splitlines()), repr(error))
        if "out of memory" in cause.lower():
            return "the NVIDIA GPU has no free memory"
        suited = 13 if version >= 13 and capability >= _OLDEST_FOR_CUDA_13 else 12
        fault = f"there is an NVIDIA GPU, but CuPy does not work ({cause.strip()})"
        return f"{fault}; {_to_install(suited)}"


def _to_install(cuda: int) -> str:
    """CuPy's packages overwrite each other."""
    from importlib.metadata import packages_distributions

    wanted = f"cupy-cuda{cuda}x"
    installed = {name.replace("_", "-") for name in packages_distributions().get("cupy", ())}
    others = installed - {wanted}
    removal = f"pip uninstall {' '.join(sorted(others))} && " if others else ""
    return f"run: {removal}pip install '{wanted}[ctk]'"


# A forked process cannot use the card if its parent did, and the driver then says that it has none.
for _probe in (cuda_version, gpu_is_usable, _gpu_or_reason):
    forks.in_each_child(_probe.cache_clear)
