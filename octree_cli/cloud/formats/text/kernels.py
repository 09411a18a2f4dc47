"""The kernels that turn rows of text into points and fields. All text formats use them."""

import numpy as np
from numba import types

from octree_cli.runtime.arrays import Array
from octree_cli.runtime.jit import helper, kernel

# A column's role is its axis (0 to 2), or one of these.
IGNORED, LIST_LENGTH = 3, 4

SPACE, QUOTE, PLUS, MINUS, POINT, ZERO, HASH, SLASH, PERCENT, BRACKET = b' "+-.0#/%('
TAB, LF, CR, LETTER_A, LETTER_D, LETTER_E, LETTER_Z = b"\t\n\radez"
LOWER_CASE = 0x20
NA, INITY, BOM = tuple(b"NA"), tuple(b"inity"), tuple("\ufeff".encode())
NAN, INF, MSVC = (int.from_bytes(word) for word in (b"nan", b"inf", b"1.#"))

# Both an integer up to 2**53 and these powers are exact, so their product or quotient is rounded
# once, correctly (Clinger, 1990). Other numbers go to the C library.
_POWERS_OF_TEN = np.array([float(10**power) for power in range(23)])
_strtod = types.ExternalFunction("strtod", types.float64(types.uintp, types.uintp))
SCRATCH_SIZE = 1024

# The kinds of field, as bits. A LONG whole number may have more digits than float64 keeps.
# A CODE, such as 12E1, has an exponent but no mark or sign. MISSING is R's NA.
EMPTY, WHOLE, LONG, FRACTION, WORD, CODE, MISSING = 1, 2, 4, 8, 16, 32, 64
_EXACT_DIGITS = 15
ENDED = -1  # the cursor of a row that has no more fields


@helper
def _byte(text: Array, at: int) -> int:
    """The byte at a position. An unsigned index spares numba's test for a negative one."""
    return int(text[np.uint64(at)])


@helper
def is_digit(byte: int) -> bool:
    return bool(np.uint64(byte - ZERO) < np.uint64(10))


@helper
def _is_letter(byte: int) -> bool:
    return LETTER_A <= byte | LOWER_CASE <= LETTER_Z


@helper
def ends_line(byte: int) -> bool:
    """Whether the byte is LF or CR. So CR LF counts as a line end and a blank line."""
    return (byte == LF) | (byte == CR)


@helper
def _ends_field(byte: int, separator: int) -> bool:
    return ends_line(byte) | (byte == separator) | ((byte == TAB) & (separator == SPACE))


@helper
def _skip_blanks(text: Array, at: int, separator: int) -> int:
    while _byte(text, at) == SPACE or _byte(text, at) == TAB != separator:
        at += 1
    return at


@helper
def _not_finite(text: Array, start: int) -> tuple[float, int]:
    """The value and the end of nan, NA, inf, Infinity, 1.#IND and such; else NaN and `start`."""
    is_na = _byte(text, start) == NA[0] and _byte(text, start + 1) == NA[1]
    if is_na and not _is_letter(_byte(text, start + 2)):
        return np.nan, start + 2
    at, word = start, 0
    while _byte(text, at) > SPACE and at < start + 3:
        word = word << 8 | _byte(text, at) | LOWER_CASE
        at += 1
    byte = _byte(text, at)
    if word == MSVC or (word == NAN and byte == BRACKET):
        while _is_letter(byte) or is_digit(byte) or 0 <= byte - BRACKET <= 1:
            at += 1
            byte = _byte(text, at)
    elif word == INF:
        for letter in INITY:
            at += _byte(text, at) | LOWER_CASE == letter
    elif word != NAN:
        return np.nan, start
    return (np.inf if word == INF else np.nan), at


@helper
def _with_strtod(text: Array, start: int, stop: int, exponent: int, scratch: Array) -> float:
    """The digits times 10**exponent. strtod sees no decimal mark, so the locale plays no part."""
    length = 0
    for at in range(start, stop):
        if is_digit(_byte(text, at)):
            scratch[length] = _byte(text, at)
            length += 1
    scratch[length] = LETTER_E
    scratch[length + 1] = MINUS if exponent < 0 else PLUS
    size = abs(exponent)
    for place in range(6, 1, -1):
        scratch[length + place] = ZERO + size % 10
        size //= 10
    scratch[length + 7] = 0
    return float(_strtod(scratch.ctypes.data, 0))


@helper
def _number(text: Array, start: int, decimal_mark: int, scratch: Array) -> tuple[float, int]:
    """The float64 nearest to the number at `start`, and its end, which is `start` if it is none."""
    sign = _byte(text, start)
    at = first = start + ((sign == MINUS) | (sign == PLUS))
    mantissa = exponent = 0
    while is_digit(_byte(text, at)):
        mantissa = 10 * mantissa + _byte(text, at) - ZERO
        at += 1
    digits = at - first
    if _byte(text, at) == decimal_mark:
        at += 1
        while is_digit(_byte(text, at)):
            mantissa = 10 * mantissa + _byte(text, at) - ZERO
            exponent -= 1
            at += 1
    digits -= exponent
    last = at

    if 0 <= (_byte(text, at) | LOWER_CASE) - LETTER_D <= 1 and digits:  # Fortran writes D for E
        power_sign, power = _byte(text, at + 1), 0
        end = at + 1 + ((power_sign == MINUS) | (power_sign == PLUS))
        while is_digit(_byte(text, end)):
            power = min(10 * power + _byte(text, end) - ZERO, 9999)
            at = end = end + 1
        exponent += -power if power_sign == MINUS else power

    if digits == 0 or digits > SCRATCH_SIZE - 8 or _byte(text, at) == HASH:
        value, at = _not_finite(text, first)
        if at == first:
            return value, start
    elif digits > 18 or mantissa > 1 << 53 or abs(exponent) > 22:
        value = _with_strtod(text, first, last, exponent, scratch)
    elif exponent <= 0:
        value = mantissa / _POWERS_OF_TEN[np.uint64(-exponent)]
    else:
        value = mantissa * _POWERS_OF_TEN[np.uint64(exponent)]
    return value * (1 - 2 * (sign == MINUS)), at


@helper
def _skip_field(text: Array, at: int, separator: int) -> int:
    may_quote, is_quoted = _byte(text, at) == QUOTE, False
    while True:
        byte = _byte(text, at)
        if ends_line(byte) or (_ends_field(byte, separator) and not is_quoted):
            return at
        is_quoted ^= may_quote and byte == QUOTE
        at += 1


@kernel
def parse_rows(
    text: Array,
    at: int,
    separator: int,
    decimal_mark: int,
    roles: Array,
    width: int,
    most_fields: int,
    points: Array,
    starts: Array,
    scratch: Array,
) -> tuple[int, int]:
    """Parse lines until one is neither a point nor blank. Returns the points made and its start.

    `text` ends with a line end. A `separator` of SPACE is any run of blanks. Unless `width` is 0,
    a row has that many fields, or has words after the columns of `roles`. A list is one field.
    Unless `starts` is empty, it gets where each point's row starts.
    """
    count = 0
    while at < len(text):
        line = at
        if _byte(text, at) == BOM[0] and _byte(text, at + 1) == BOM[1]:  # also in joined files
            at += 3 * (_byte(text, at + 2) == BOM[2])
        at = _skip_blanks(text, at, separator)
        byte = _byte(text, at)
        if ends_line(byte):
            at += 1
            continue
        if (byte == HASH) | (byte == SLASH) | (byte == PERCENT) | (count == len(points)):
            return count, line

        if len(starts):
            starts[np.uint64(count)] = at
        field = in_list = 0
        has_words = False
        while True:
            role = IGNORED if in_list or field >= len(roles) else roles[np.uint64(field)]
            byte = _byte(text, at)
            if role == IGNORED:
                if field >= len(roles) and not (is_digit(byte) or PLUS <= byte <= POINT):
                    has_words = True
                has_words |= byte == separator
                at = _skip_field(text, at, separator)
                field += in_list == 0
                in_list -= in_list > 0
            else:
                start = at + (byte == QUOTE)
                value, at = _number(text, start, decimal_mark, scratch)
                if at == start or (byte == QUOTE) != (_byte(text, at) == QUOTE):
                    return count, line
                at += byte == QUOTE
                if separator != SPACE:
                    at = _skip_blanks(text, at, separator)
                if not _ends_field(_byte(text, at), separator):
                    return count, line
                if role != LIST_LENGTH:
                    points[np.uint64(count), role] = value
                elif 0 <= value < len(text):
                    in_list = int(value)
                else:
                    return count, line
                field += 1

            if ends_line(_byte(text, at)):
                break
            at = _skip_blanks(text, at + 1, separator)
            if separator == SPACE and ends_line(_byte(text, at)):
                break

        is_ragged = width and field != width and not has_words
        if is_ragged or in_list or not len(roles) <= field <= most_fields:
            return count, line
        count += 1
        at += 1
    return count, at


@helper
def _kind(text: Array, start: int, stop: int) -> int:
    """The kind of a field that parses as a number. One such as 007 is a label."""
    if stop - start == len(NA) and _byte(text, start) == NA[0]:
        return MISSING
    start += _byte(text, start) == MINUS
    letters = 0
    for at in range(start, stop):
        if not is_digit(_byte(text, at)):
            if at == start or not _is_letter(_byte(text, at)):
                return FRACTION
            letters += 1
    if letters:
        return CODE
    if _byte(text, start) == ZERO and stop - start > 1:
        return WORD
    return WHOLE if stop - start <= _EXACT_DIGITS else LONG


@kernel
def take_field(
    text: Array,
    separator: int,
    decimal_mark: int,
    cursors: Array,
    spans: Array,
    values: Array,
    scratch: Array,
) -> int:
    """Find the field at each cursor and its value, and move on. Returns the kinds that occur."""
    kinds = 0
    for row in range(len(cursors)):
        start = stop = 0
        if cursors[row] != ENDED:
            start = _skip_blanks(text, cursors[row], separator)
            stop = after = _skip_field(text, start, separator)
            if separator == SPACE:
                after = _skip_blanks(text, stop, separator)
            cursors[row] = ENDED if ends_line(_byte(text, after)) else stop + 1
            while stop > start and _byte(text, stop - 1) <= SPACE:
                stop -= 1
        spans[row, 0], spans[row, 1], values[row] = start, stop, np.nan

        if stop - start > 1 and _byte(text, start) == _byte(text, stop - 1) == QUOTE:
            start, stop = start + 1, stop - 1
        if start == stop:
            kinds |= EMPTY
            continue
        values[row], end = _number(text, start, decimal_mark, scratch)
        kind = _kind(text, start, stop) if end == stop else WORD
        if kind == LONG:
            spans[row, 0], spans[row, 1] = start, stop
        kinds |= kind
    return kinds
