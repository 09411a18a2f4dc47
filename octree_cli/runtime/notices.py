"""Notes that both engines give. The command prints them; in Python they go to `logging`."""

import logging
from functools import cache


@cache
def announce_compiling() -> None:
    logging.getLogger(__name__).info("compiling kernels; later runs load them from a cache")
