"""The numba decorators of every CPU kernel."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core import event

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.notices import announce_compiling

try:
    from octree_cli.runtime.kernel_cache import enable_caching
except ImportError, AttributeError:  # a private name of numba has changed

    def enable_caching(kernel: Any) -> None:
        kernel.enable_caching()


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compiled on first use, cached on disk, and run without the GIL."""
    compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        enable_caching(compiled)
    return cast(Function, compiled)


def helper[Function: Callable[..., Any]](function: Function) -> Function:
    """A function that only kernels call. Leaving out its Python entry shortens the compile."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    return cast(Function, numba.njit(forceinline=True, **options)(function))


@kernel
def load_runtime() -> None:
    """Does nothing, but the first kernel of a process takes ten times as long to load."""


def read_only(array: Array) -> Array:
    """A read-only view, so that numba compiles one version whether or not the array is one."""
    view = array.view()
    view.flags.writeable = False
    return view


class _Announcer(event.Listener):  # type: ignore[misc]
    def on_start(self, started: Any) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("octree_cli."):
            announce_compiling()

    def on_end(self, ended: Any) -> None:
        pass


event.register("numba:compile", _Announcer())
