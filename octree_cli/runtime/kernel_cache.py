"""A better disk cache for numba kernels. It uses private parts of numba, so `jit` can do without.

numba's own cache misses a change in a helper or a constant of another file, and it imports the
whole compiler before it loads a kernel, which is a fifth of a small job's time. It also fails on a
damaged file or a full disk, where compiling again would do.
"""

import pickle
import zlib
from contextlib import suppress
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.dispatcher import Dispatcher
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from octree_cli.runtime.checksum import checksum
from octree_cli.runtime.notices import announce_uncached

# All that a kernel may import from outside its own folder.
SHARED_SOURCES = "runtime/*.py", "space/*.py", "engines/*.py"

# Looked up now, so that a numba without them fails this import and not a later call.
_index_key = FunctionCache._index_key
_load_overload = FunctionCache._load_overload
_initialize_runtime = rtsys.initialize
for _name, _setter in (
    ("_cache", Dispatcher.enable_caching),
    ("_cache_file", FunctionCache.__init__),
):
    if _name not in _setter.__code__.co_names:
        raise AttributeError(f"numba has no {_name}")


class _SealedFiles:
    """numba's cache files, with a checksum: LLVM would crash on damaged code, or run it.

    The key is sealed in too, since a failed write can leave it pointing to another's file.
    """

    def __init__(self, files: Any) -> None:
        self._load, self._save, self.flush = files.load, files.save, files.flush

    def load(self, key: Any) -> Any:
        try:
            if (entry := self._load(key)) and entry[0] == zlib.crc32(entry[1]):
                own_key, kernel = pickle.loads(entry[1])
                return kernel if own_key == key else None
        except Exception:  # damaged pickles fail in many ways
            with suppress(OSError):
                self.flush()
        return None

    def save(self, key: Any, kernel: Any) -> None:
        sealed = dumps((key, kernel))
        self._save(key, (zlib.crc32(sealed), sealed))


class _Cache(FunctionCache):  # type: ignore[misc]
    def __init__(self, function: Any) -> None:
        super().__init__(function)
        self._own_sources = "/".join([*function.__module__.split(".")[1:-1], "*.py"])
        self._cache_file: Any = _SealedFiles(self._cache_file)

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        return _index_key(self, signature, codegen), checksum(*SHARED_SOURCES, self._own_sources)

    def load_overload(self, signature: Any, context: Any) -> Any:
        _initialize_runtime(context)
        return _load_overload(self, signature, context)

    def save_overload(self, signature: Any, kernel: Any) -> None:
        try:
            super().save_overload(signature, kernel)
        except Exception as error:  # a full disk, or a damaged index that cannot be replaced
            announce_uncached(self.cache_path, getattr(error, "strerror", None) or "it is damaged")


def enable_caching(kernel: Any) -> None:
    kernel._cache = _Cache(kernel.py_func)
