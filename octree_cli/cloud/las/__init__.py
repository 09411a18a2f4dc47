"""A LAS file in memory, kept as bytes so that what this program does not understand survives.

Take `laspy` from here. It would import pyproj, for one type annotation, and that would add a third
to the time of a small job.
"""

import sys
import threading
from typing import Any

__all__ = ["laspy"]


class _HiddenPyproj:
    """An import hook that hides pyproj from the thread that made it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, *_: Any) -> None:
        if name == "pyproj" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name)


_hook: Any = _HiddenPyproj()
sys.meta_path.insert(0, _hook)
try:
    import laspy
finally:
    sys.meta_path.remove(_hook)
