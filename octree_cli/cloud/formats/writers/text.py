"""Tables of text, with enough digits that every number reads back the same."""

import re
from collections.abc import Iterable
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import orjson
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud
from octree_cli.cloud.fields import AXES
from octree_cli.cloud.formats.paths import Target
from octree_cli.cloud.formats.text.dialect import FORMULA, is_number
from octree_cli.cloud.ranges import Range
from octree_cli.runtime import parallel

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_BLOCK = 1 << 12


class Plan(NamedTuple):
    separator: str
    headings: dict[str, str]  # by field
    left_out: list[str]


def measure(cloud: Cloud) -> dict[Any, Range]:
    return {}


def plan(head: Cloud, ranges: dict[Any, Range], target: Target) -> Plan:
    raw = [name for name in head.fields if head.field(name).dtype.kind == "V"]
    headings = {name: head.name_in_files(name) for name in (*AXES, *head.fields) if name not in raw}
    left_out = [f"the field {name}" for name in raw]
    return Plan(_SEPARATORS.get(target.suffix, " "), headings, left_out)


def write(file: BinaryIO, plan: Plan, chunks: Iterable[Cloud]) -> list[str]:
    separator, join = plan.separator, plan.separator.encode().join
    headings, comment = list(plan.headings.values()), b""
    if separator == " ":  # the header is a comment, which readers of bare numbers skip
        headings, comment = [re.sub(r"\s", "_", name) for name in headings], b"# "
    header = comment + join(_field(name, separator) for name in headings) + b"\n"
    if separator != " " or len(headings) > len(AXES):
        file.write(header)

    for cloud in chunks:
        fields = [cloud.field(name) for name in plan.headings]
        for block in parallel.blocks(len(cloud), _BLOCK):
            columns = [_texts(values[block], separator) for values in fields]
            file.write(b"\n".join(map(join, zip(*columns, strict=True))) + b"\n")
    if not file.tell():  # a file of no bytes would look like a failed copy
        file.write(header)
    return plan.left_out


def _texts(values: NDArray[Any], separator: str) -> list[bytes]:
    """Each value as text. orjson gives the digits that `repr` does, ten times as fast."""
    kind = values.dtype.kind
    if kind not in "biuf":
        return [_field(str(value), separator) for value in values]
    with np.errstate(invalid="ignore"):  # widening a signalling NaN
        numbers = values.astype({"f": np.float64, "u": np.uint64}.get(kind, np.int64))
    texts = orjson.dumps(numbers, option=orjson.OPT_SERIALIZE_NUMPY)[1:-1].split(b",")
    for row in np.flatnonzero(~np.isfinite(numbers)):
        texts[row] = str(numbers[row]).encode()
    return texts


def _field(text: str, separator: str) -> bytes:
    """The text as a field, quoted and escaped as needed."""
    text = text.replace("\r", r"\r").replace("\n", r"\n")
    if (separator != " " or text[:1] == "'") and FORMULA.match(text) and not is_number(text):
        text = "'" + text  # a spreadsheet would run it; reading takes this off again
    is_bare = text == text.strip() and (separator != " " or len(text.split()) == 1)
    if not is_bare or separator in text or '"' in text:
        text = '"' + text.replace('"', '""') + '"'
    return text.encode("utf-8", "surrogateescape")
