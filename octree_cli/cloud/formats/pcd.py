"""The Point Cloud Library's PCD: ascii, binary and binary_compressed."""

import math
import re
import struct
from collections.abc import Iterator
from itertools import accumulate
from typing import Any

import numpy as np

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import Fields, named_fields
from octree_cli.cloud.formats.source import (
    Source,
    axis_positions,
    clouds_of_columns,
    packed_columns,
    refuse_further_records,
    refuse_second_file,
)
from octree_cli.runtime import memory
from octree_cli.runtime.errors import DataError
from octree_cli.runtime.limits import require_few_fields

_LAST_HEADER_LINE = re.compile(rb"(?im)^[ \t]*DATA[ \t]+(\w+)[ \t]*(?:\r?\n|\Z)")
_HEADER = rb"FIELDS [^\n]*\nSIZE "
_PACKED = ("rgb", "rgba")
_LONGEST_HEADER = 1 << 20
_LZF_BEST_RATIO = 88  # three bytes can stand for 264


def read(source: Source) -> Iterator[Cloud]:
    data = source.data
    if not (last := _LAST_HEADER_LINE.search(data, 0, _LONGEST_HEADER)):
        raise DataError("cut short or not a PCD file: the header has no DATA line")
    encoding, start = last[1].decode().lower(), last.end()
    names, dtypes, count = _parse_header(data[: last.start()].decode("utf-8-sig", "replace"))
    axis_positions(names, "fields")  # this fault is named before any in the data

    if encoding == "ascii":
        from octree_cli.cloud.formats.text.declared import read_declared

        declared = list(_text_columns(names, dtypes))
        clouds = read_declared(source, start, count, declared, "fields", _HEADER)
    elif encoding == "binary":
        columns = packed_columns(data, start, count, dtypes)
        size = sum(dtype.itemsize for dtype in dtypes)
        refuse_second_file(data, start + count * size, _HEADER)
        refuse_further_records(data, start, count, size)
        clouds = clouds_of_columns(source, names, columns, "fields")
    elif encoding == "binary_compressed":
        refuse_second_file(data, start, _HEADER)
        starts = [0, *accumulate(count * dtype.itemsize for dtype in dtypes)]
        body = _decompress(memoryview(data)[start:], count, starts[-1])  # field by field
        columns = [np.ndarray(count, dtypes[i], body, starts[i]) for i in range(len(names))]
        clouds = clouds_of_columns(source, names, columns, "fields")
    else:
        raise DataError(f"unknown PCD encoding {encoding!r}")
    for cloud in clouds:
        yield cloud.replaced(unpacked=named_fields(_unpacked(cloud.unpacked)))


def _text_columns(
    names: list[str], dtypes: list[np.dtype[Any]]
) -> Iterator[tuple[str, np.dtype[Any] | None]]:
    """The name and any fixed type of each column of an ascii file."""
    for name, dtype in zip(names, dtypes, strict=True):
        # A packed colour of type F is printed as a float, or as an integer with the same bits.
        declared = None if name in _PACKED and dtype.kind == "f" else dtype.base
        for index in range(math.prod(dtype.shape)):
            yield f"{name}_{index}" if dtype.shape else name, declared


def _unpacked(fields: Fields) -> Iterator[tuple[str, Any]]:
    """The fields without padding, and with the colours that PCL packs in four bytes split up."""
    for name, values in fields.items():
        if name in _PACKED and values.dtype.kind in "fiu":
            bits = values.astype("<f4" if values.dtype.kind == "f" else "<u4")
            blue, green, red, alpha = bits.view(np.uint8).reshape(-1, 4).T
            channels = ("red", red), ("green", green), ("blue", blue), ("alpha", alpha)
            yield from ((channel, part.copy()) for channel, part in channels[: len(name)])
        elif not re.fullmatch(r"_(_\d+)*", name):
            yield name, values


def _parse_header(text: str) -> tuple[list[str], list[np.dtype[Any]], int]:
    """The fields' names and types, and the number of points."""
    header = {words[0].upper(): words[1:] for words in map(str.split, text.splitlines()) if words}
    try:
        names = header["FIELDS"]
        repeats = map(int, header.get("COUNT", ["1"] * len(names)))
        fields = zip(names, header["TYPE"], header["SIZE"], repeats, strict=True)
        dtypes = [
            np.dtype((f"<{'fiu'['FIU'.index(kind.upper())]}{size}", () if repeat == 1 else repeat))
            for _, kind, size, repeat in fields
        ]
        counts = {int(header["POINTS"][0])} if "POINTS" in header else set()
        if "WIDTH" in header or not counts:
            counts.add(int(header["WIDTH"][0]) * int(header.get("HEIGHT", "1")[0]))
    except KeyError as error:
        raise DataError(f"the PCD header has no {error.args[0]} line") from None
    except ValueError, TypeError, IndexError:
        raise DataError("the PCD header's SIZE, TYPE, COUNT or POINTS line is malformed") from None
    require_few_fields(sum(math.prod(dtype.shape) for dtype in dtypes))
    if min(counts) < 0 or len(counts - {0}) > 1:
        raise DataError(f"POINTS and WIDTH x HEIGHT give {' and '.join(map(str, counts))} points")
    return names, dtypes, max(counts)


def _decompress(body: memoryview, count: int, size: int) -> Any:
    from octree_cli.cloud.formats.binary_kernels import decompress_lzf

    packed_size, stated_size = struct.unpack("<II", bytes(body[:8]).ljust(8, b"\xff"))
    packed = np.frombuffer(body, np.uint8)[8 : 8 + packed_size]
    if len(packed) < packed_size:
        raise DataError(f"cut short: {len(packed):,} of {packed_size:,} compressed bytes are there")
    if stated_size != size or size > _LZF_BEST_RATIO * packed_size:
        raise DataError(f"the compressed data cannot hold the {count:,} points that are declared")
    memory.require(size, "decompressing")
    fields = np.empty(size, np.uint8)
    if not decompress_lzf(packed, fields):
        raise DataError("the compressed data is damaged")
    return fields
