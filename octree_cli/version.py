"""Whether two copies of the package are the same."""

import zlib
from functools import cache
from pathlib import Path


@cache
def source_checksum() -> int:
    files = sorted(Path(__file__).parent.rglob("*.py"))
    return zlib.crc32(b"".join(file.read_bytes() for file in files))
