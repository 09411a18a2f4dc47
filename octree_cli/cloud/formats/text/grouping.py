"""Thousands separators, which a spreadsheet saves if its cells show them."""

import re

from octree_cli.cloud.formats.source import Bytes

# The mark between groups of three digits, and the decimal mark that goes with it.
_STYLES = ((rb",", rb"\."), (rb"\.", rb","), (rb"(?:'|\xc2?\xa0|\xe2\x80[\xaf\x99])", rb"[.,]"))
_SAMPLE = 1 << 14


def without_grouping(data: Bytes) -> Bytes:
    """The text with any thousands separators removed.

    Only a whole field with both marks, such as "5,403,002.5", proves that digits are grouped.
    """
    for group, decimal in _STYLES:
        whole, fraction = rb"[-+]?\d{1,3}(?:%s\d{3})+" % group, rb"%s\d+" % decimal
        if re.search(_as_field(whole + fraction), data[:_SAMPLE]):
            return _remove(group, _as_field(rb"%s(?:%s)?" % (whole, fraction)), data)
    return data


def _as_field(number: bytes) -> bytes:
    """A pattern for `number` as a whole field: between quotes, or beside a semicolon or a tab."""
    quoted, later = rb'(?<=")%s(?=")' % number, rb"(?<=[;\t])%s(?![^;\t\r\n])" % number
    first = rb"(?<![^\r\n\xbf])%s(?=[;\t])" % number  # \xbf ends a BOM
    return b"|".join([quoted, later, first])


def _remove(group: bytes, numbers: bytes, data: Bytes) -> bytes:
    mark = re.compile(group)
    return re.sub(numbers, lambda number: mark.sub(b"", number[0]), data)
