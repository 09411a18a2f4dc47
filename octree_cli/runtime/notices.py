"""Notes that both engines give. The command prints them; in Python they go to `logging`."""

import logging
from functools import cache

_uncached: set[str] = set()


@cache
def announce_compiling() -> None:
    logging.getLogger(__name__).info("compiling kernels; later runs load them from a cache")


def announce_uncached(folder: str, cause: str) -> None:
    if not _uncached:
        logging.getLogger(__name__).warning("kernels cannot be cached in %s: %s", folder, cause)
    _uncached.add(folder)
