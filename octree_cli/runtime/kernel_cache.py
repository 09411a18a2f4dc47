"""A better disk cache for numba kernels. It uses private parts of numba, so `jit` can do without.

numba's own cache misses a change in a helper or a constant of another file, and it imports the
whole compiler before it loads a kernel, which is a fifth of a small job's time.
"""

from typing import Any

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys

from octree_cli.runtime.checksum import checksum

# All that a kernel may import from outside its own folder.
SHARED_SOURCES = "runtime/*.py", "space/*.py", "engines/*.py"

# Looked up now, so that a numba without them fails this import and not a later call.
_index_key = FunctionCache._index_key
_load_overload = FunctionCache._load_overload
_ignoring_io_errors = FunctionCache._guard_against_spurious_io_errors
_initialize_runtime = rtsys.initialize
if "_cache" not in Dispatcher.enable_caching.__code__.co_names:
    raise AttributeError("numba keeps a kernel's cache under another name")


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._own_sources = "/".join([*function.__module__.split(".")[1:-1], "*.py"])

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return _index_key(self, signature, codegen), checksum(*SHARED_SOURCES, self._own_sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        _initialize_runtime(context)
        with _ignoring_io_errors(self):
            return _load_overload(self, signature, context)


def enable_caching(kernel: Any) -> None:
    kernel._cache = _Cache(kernel.py_func)
