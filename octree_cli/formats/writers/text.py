"""Tables of text, with enough digits that every number reads back the same."""

import re
from typing import Any, BinaryIO

import numpy as np
import orjson
from numpy.typing import NDArray

from octree_cli import parallel, progress
from octree_cli.formats.scan import Scan
from octree_cli.formats.text.dialect import FORMULA, is_number

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BLOCK = 1 << 12


def write(file: BinaryIO, scan: Scan, suffix: str) -> list[str]:
    separator = _SEPARATORS.get(suffix, " ")
    every = scan.all_fields()
    fields = {name: values for name, values in every.items() if values.dtype.kind != "V"}
    join = separator.encode().join
    if separator != " ":
        file.write(join(_field(name, separator) for name in [*"xyz", *fields]) + b"\n")
    elif fields:  # as a comment, which readers of bare numbers skip
        names = (_field(re.sub(r"\s", "_", name), separator) for name in fields)
        file.write(join([b"# x y z", *names]) + b"\n")

    for block in parallel.blocks(len(scan.points), _BLOCK):
        columns = [_texts(v[block], separator) for v in (*scan.points.T, *fields.values())]
        file.write(b"\n".join(map(join, zip(*columns, strict=True))) + b"\n")
        progress.report(block.stop, len(scan.points))
    return [f"the field {name}" for name in every if name not in fields]


def _texts(values: NDArray[Any], separator: str) -> list[bytes]:
    """orjson gives the digits that `repr` does, ten times as fast."""
    kind = values.dtype.kind
    if kind not in "biuf":
        return [_field(str(value), separator) for value in values]
    numbers = values.astype({"f": np.float64, "u": np.uint64}.get(kind, np.int64))
    texts = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    for row in np.flatnonzero(~np.isfinite(numbers)):
        texts[row] = str(numbers[row]).encode()
    return texts


def _field(text: str, separator: str) -> bytes:
    text = text.replace("\r", r"\r").replace("\n", r"\n")
    if (separator != " " or text[:1] == "'") and FORMULA.match(text) and not is_number(text):
        text = "'" + text  # a spreadsheet would run it; reading takes this off again
    is_bare = text == text.strip() and (separator != " " or len(text.split()) == 1)
    if not is_bare or separator in text or '"' in text:
        text = '"' + text.replace('"', '""') + '"'
    return text.encode("utf-8", "surrogateescape")
