"""Kernels for binary layouts that can only be read from front to back."""

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import kernel


@kernel
def walk_ply_records(
    data: Array, at: int, count: int, sizes: Array, big_endian: bool, scalars: Array
) -> tuple[int, int]:
    """Step over PLY records with lists. Returns how many are whole, and where those end.

    `sizes` has a row for each property: the bytes of its list length (0 for a scalar), and of one
    value. Unless `scalars` is empty, the scalar properties are packed into it.
    """
    filled = 0
    for record in range(count):
        for index in range(len(sizes)):
            length_size, size = sizes[index, 0], sizes[index, 1]
            if at + (length_size or size) > len(data):
                return record, at
            if length_size:
                length = 0
                for byte in range(length_size):
                    digit = data[at + (byte if big_endian else length_size - 1 - byte)]
                    length = min(length << 8 | digit, len(data))  # capped, so it cannot overflow
                size = length_size + length * size
            elif len(scalars):
                for byte in range(size):
                    scalars[filled + byte] = data[at + byte]
                filled += size
            at += size
        if at > len(data):
            return record, at
    return count, at


@kernel
def decompress_lzf(packed: Array, output: Array) -> bool:
    """Whether `packed` is sound and fills `output` exactly."""
    at = filled = 0
    while at < len(packed):
        control = packed[at]
        at += 1
        if control < 32:  # a run of literal bytes
            length = control + 1
            if at + length > len(packed) or filled + length > len(output):
                return False
            for i in range(length):
                output[filled + i] = packed[at + i]
            at += length
        else:  # a copy of earlier output, which may overlap itself
            is_long = control >> 5 == 7
            if at + is_long >= len(packed):
                return False
            length = (control >> 5) + 2 + (packed[at] if is_long else 0)
            start = filled - ((control & 31) << 8) - packed[at + is_long] - 1
            at += 1 + is_long
            if start < 0 or filled + length > len(output):
                return False
            for i in range(length):
                output[filled + i] = output[start + i]
        filled += length
    return filled == len(output)
