"""The script that `laz_ahead` runs. It imports little but lazrs, so that it starts at once.

It decodes the LAZ file on its standard input until a file in shared memory is full, and prints a
byte after each batch.
"""

import mmap
import sys


def decode(settings: bytes, start: int, shared: int, batch_bytes: int, with_fields: int) -> None:
    import lazrs

    coordinates = lazrs.SELECTIVE_DECOMPRESS_Z | lazrs.SELECTIVE_DECOMPRESS_FLAGS
    layers = lazrs.SELECTIVE_DECOMPRESS_ALL if with_fields else coordinates
    sys.stdin.buffer.seek(start)
    decompressor = lazrs.ParLasZipDecompressor(
        sys.stdin.buffer, settings, lazrs.DecompressionSelection(layers)
    )
    rows = memoryview(mmap.mmap(shared, 0))
    for first in range(0, len(rows), batch_bytes):
        decompressor.decompress_many(rows[first : first + batch_bytes])
        print(end=".", flush=True)


if __name__ == "__main__":
    _, packages, settings, *numbers = sys.argv
    sys.path.append(packages)
    decode(bytes.fromhex(settings), *map(int, numbers))
