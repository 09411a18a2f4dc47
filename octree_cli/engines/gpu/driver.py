"""Direct calls to the NVIDIA driver, which finds a card much sooner than CuPy does."""

import ctypes
import os
import threading
from functools import cache

_MAJOR, _MINOR = 75, 76  # the driver's numbers for those attributes of a card


@cache
def cuda_version() -> int:
    """The driver's major CUDA version, or 0 with no card."""
    driver, version = _started_driver(), ctypes.c_int()
    if driver is None or driver.cuDriverGetVersion(ctypes.byref(version)):
        return 0
    return version.value // 1000


def compute_capability() -> tuple[int, int] | None:
    """Of the first card."""
    driver, major, minor = _started_driver(), ctypes.c_int(), ctypes.c_int()
    if driver is None or any(
        driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, 0)
        for number, attribute in ((major, _MAJOR), (minor, _MINOR))
    ):
        return None
    return major.value, minor.value


def wake_first_card() -> None:
    """Make the card's context in the background, while the command imports and reads."""

    def wake() -> None:
        if driver := _started_driver():
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)

    threading.Thread(target=wake).start()


def _started_driver() -> ctypes.CDLL | None:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return None
    return None if driver.cuInit(0) else driver
