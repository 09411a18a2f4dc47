"""The kernels that find an OBJ file's statements, and read its vertices and faces."""

import numpy as np

from octree_cli.cloud.formats.text.kernels import (
    BOM,
    CR,
    HASH,
    LF,
    MINUS,
    PLUS,
    SLASH,
    SPACE,
    TAB,
    ZERO,
    ends_line,
    is_digit,
)
from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

VERTEX, FACE, OTHER = range(3)  # the kinds of statement

_BACKSLASH, _F, _N, _T, _V = b"\\fntv"
_MOST_DIGITS = 18  # that cannot overflow int64


@helper
def _peek(text: Array, at: int) -> int:
    """The byte, or LF past the end."""
    if at >= len(text):
        return LF
    return int(text[np.uint64(at)])


@helper
def _is_blank(byte: int) -> bool:
    return (byte == SPACE) | (byte == TAB)


@helper
def _ends_word(byte: int) -> bool:
    return (byte == SPACE) | (TAB <= byte <= CR) | (byte == HASH) | (byte == _BACKSLASH)


@helper
def _after_continuation(text: Array, backslash: int) -> int:
    """The start of the next line if this backslash ends its own, or else the byte after it."""
    at = backslash + 1
    while _is_blank(_peek(text, at)):
        at += 1
    if not ends_line(_peek(text, at)):
        return backslash + 1
    return at + 1 + ((_peek(text, at) == CR) & (_peek(text, at + 1) == LF))


@kernel
def find_statements(text: Array, starts: Array, kinds: Array) -> int:
    """List the statements other than comments, `vn` and `vt`. Returns their number.

    A vertex or a face starts after its keyword. The arrays need room for every line.
    """
    at = count = 0
    while at < len(text):
        if _peek(text, at) == BOM[0] and _peek(text, at + 1) == BOM[1]:
            at += 3 * (_peek(text, at + 2) == BOM[2])
        while _is_blank(_peek(text, at)):
            at += 1
        first, second = _peek(text, at), _peek(text, at + 1)
        kind = OTHER
        if _is_blank(second) and (first == _V) | (first == _F):
            kind = VERTEX if first == _V else FACE
            at += 2
        is_attribute = (first == _V) & ((second == _N) | (second == _T))
        is_attribute &= _is_blank(_peek(text, at + 2))
        if not (is_attribute or first == HASH or ends_line(first)):
            starts[count], kinds[count] = at, kind
            count += 1

        may_continue = kind == FACE
        while not ends_line(_peek(text, at)):
            byte = _peek(text, at)
            if byte == _BACKSLASH and may_continue:
                at = _after_continuation(text, at)
            else:
                may_continue &= byte != HASH
                at += 1
        at += 1
    return count


@kernel
def copy_vertices(text: Array, starts: Array, rows: Array) -> int:
    """Copy the lines from `starts` on, and only the ends of those between. Returns the length."""
    at = length = 0
    for start in starts:
        while at < len(text):
            byte = _peek(text, at)
            if at >= start or ends_line(byte):
                rows[np.uint64(length)] = byte
                length += 1
            at += 1
            if at > start and ends_line(byte):
                break
    return length


@kernel
def parse_faces(text: Array, starts: Array, sizes: Array, corners: Array) -> bool:
    """Count each face's corners, and list them unless `corners` is empty. False if one is damaged.

    Of a corner such as `7/1/2`, only the first number is read.
    """
    filled = 0
    for face in range(len(starts)):
        at, size = starts[face], 0
        while True:
            byte = _peek(text, at)
            if ends_line(byte) or byte == HASH:
                break
            if byte == _BACKSLASH:
                backslash, at = at, _after_continuation(text, at)
                if at == backslash + 1:
                    return False
            elif _ends_word(byte):
                at += 1
            else:
                at = first = at + ((byte == MINUS) | (byte == PLUS))
                number = 0
                while is_digit(_peek(text, at)):
                    number = 10 * number + _peek(text, at) - ZERO
                    at += 1
                is_whole = _peek(text, at) == SLASH or _ends_word(_peek(text, at))
                if not (is_whole and 0 < at - first <= _MOST_DIGITS):
                    return False
                while not _ends_word(_peek(text, at)):
                    at += 1
                if filled < len(corners):
                    corners[filled] = -number if byte == MINUS else number
                    filled += 1
                size += 1
        sizes[face] = size
    return True
