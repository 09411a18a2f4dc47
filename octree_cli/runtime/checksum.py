"""Checksums of the package's own source, which tell whether two copies are the same."""

import zlib
from functools import cache
from pathlib import Path

PACKAGE = Path(__file__).parents[1]


def package_checksum() -> int:
    """Of every Python and CUDA file."""
    return checksum("**/*.py", "**/*.cu", "**/*.cuh")


@cache
def checksum(*patterns: str) -> int:
    """Of the package's files that match some glob patterns."""
    files = sorted({file for pattern in patterns for file in PACKAGE.glob(pattern)})
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
