"""What a forked process has from its parent. The package imports this before anything else."""

import os
import sys
from collections.abc import Callable

_inherited: set[str] = set()


def was_inherited(module: str) -> bool:
    """Whether the parent had imported it. Any threads that it started are then gone."""
    return module in _inherited


def in_each_child(call: Callable[[], object]) -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=call)


in_each_child(lambda: _inherited.update(sys.modules))
