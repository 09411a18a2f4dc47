"""The columns of a table other than the coordinates. Their types are those of the whole file."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import cached_property, reduce
from itertools import count
from operator import or_
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Points, holds, narrowed
from octree_cli.cloud.formats.source import BATCH, WHOLE, Source, unload
from octree_cli.cloud.formats.text import kernels
from octree_cli.cloud.formats.text.dialect import FORMULA
from octree_cli.cloud.formats.text.rows import Layout, Parsed, Text
from octree_cli.cloud.ranges import Range
from octree_cli.runtime import parallel
from octree_cli.runtime.limits import require_few_fields

_GUARDED_FORMULA = re.compile(f"^'(?={FORMULA.pattern})")
_INTEGERS = kernels.WHOLE | kernels.LONG


class ColumnType(NamedTuple):
    """What a column's values have in common, over some chunks. The default is an empty column."""

    kinds: int = kernels.EMPTY
    values: Range = Range()
    is_text: bool = False
    declared: np.dtype[Any] | None = None  # a header's type for it, if that holds the values

    def joined(self, other: ColumnType) -> ColumnType:
        return ColumnType(
            self.kinds | other.kinds,
            self.values.joined(other.values),
            self.is_text or other.is_text,
            None if other.declared is None else self.declared,
        )

    @property
    def dtype(self) -> np.dtype[Any]:
        """A number type if every value is a number or empty and no digit is lost; else text.

        Codes such as 12E1 are numbers only beside fractions, and NA only beside numbers.
        """
        is_code = self.kinds & kernels.CODE and not self.kinds & kernels.FRACTION
        is_code = is_code or self.kinds & ~kernels.EMPTY == kernels.MISSING
        if (
            self.is_text
            or (is_code and self.declared is None)
            or (self.kinds & kernels.LONG and self.kinds & ~_INTEGERS)
        ):
            return np.dtype(object)
        if self.declared is not None:
            return self.declared
        if self.kinds & ~_INTEGERS:
            return np.dtype(np.float64)
        return narrowed(np.array([self.values.low, self.values.high], np.int64)).dtype


class Chunk(NamedTuple):
    points: Points
    columns: dict[int, NDArray[Any]]  # by their numbers from 0
    types: dict[int, ColumnType]


class _Column:
    """One field of each row of a chunk."""

    def __init__(self, text: Text, kinds: int, spans: NDArray[np.int64], values: Any) -> None:
        self._data, self._kinds, self._spans, self._values = text.data, kinds, spans, values

    @cached_property
    def _numbers(self) -> Any:
        """The values as numbers, or None if the column is text."""
        if not self._kinds & (kernels.WORD | kernels.LONG):
            return self._values
        if not self._kinds & ~_INTEGERS:
            with suppress(OverflowError):
                return np.array(list(map(int, self._words())), np.int64)
        return None

    def type(self, declared: np.dtype[Any] | None) -> ColumnType:
        if self._numbers is None:
            return ColumnType(self._kinds, is_text=True)
        # Text may have more digits than its declared type, and then keeps them.
        fits = declared is not None and holds(declared, self._numbers)
        return ColumnType(self._kinds, Range.of(self._numbers), False, declared if fits else None)

    def as_type(self, dtype: np.dtype[Any]) -> NDArray[Any]:
        if not dtype.hasobject:
            return np.asarray(self._numbers, dtype)
        words = (word.decode("utf-8", "surrogateescape") for word in self._words())
        return np.array(list(map(_unquoted, words)), object)

    def _words(self) -> list[bytes]:
        return [self._data[start:stop] for start, stop in self._spans.tolist()]


def with_other_columns(
    source: Source,
    text: Text,
    layout: Layout,
    parse: Callable[[int], Iterator[Parsed]],
    declared: Mapping[int, np.dtype[Any] | None],
) -> Iterator[Chunk]:
    """The chunks that `parse(rows)` gives, with the columns that are not wholly empty.

    A file that is read in chunks takes a first pass to find their types.
    """
    chunks = parse(max(source.part.chunk_rows, 1))
    if not source.with_fields:
        yield from (Chunk(parsed.points, {}, {}) for parsed in chunks)
        return

    def types_in(columns: Iterable[tuple[int, _Column]]) -> dict[int, ColumnType]:
        return {number: column.type(declared.get(number)) for number, column in columns}

    def types_by_chunk() -> Iterator[dict[int, ColumnType]]:
        for parsed in parse(BATCH):
            if len(parsed.starts):
                yield types_in(_columns(text, parsed.starts, layout))
            unload(text.data)

    if source.part != WHOLE and "types" not in source.memo:
        source.memo["types"] = _joined(types_by_chunk())
    for points, starts, _ in chunks:
        columns = _columns(text, starts, layout)
        types, typed = source.memo.get("types"), {}
        if types is None:  # the only chunk: each column is typed before the next is parsed
            types = {}
            for number, column in columns:
                if (found := column.type(declared.get(number))).kinds != kernels.EMPTY:
                    types[number], typed[number] = found, column.as_type(found.dtype)
        else:
            typed = {n: column.as_type(types[n].dtype) for n, column in columns if n in types}
        filled = {
            n: typed[n] if n in typed else _empty_column(len(points), types[n].dtype) for n in types
        }
        yield Chunk(points, filled, types)


def _joined(by_chunk: Iterable[dict[int, ColumnType]]) -> dict[int, ColumnType]:
    def join(one: dict[int, ColumnType], other: dict[int, ColumnType]) -> dict[int, ColumnType]:
        gap = ColumnType()
        return {n: one.get(n, gap).joined(other.get(n, gap)) for n in sorted({*one, *other})}

    types = reduce(join, list(by_chunk) or [{}])
    return {number: found for number, found in types.items() if found.kinds != kernels.EMPTY}


def _empty_column(rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """A column of missing values, for a chunk whose rows all end before it."""
    return np.full(rows, {"O": "", "f": np.nan}.get(dtype.kind, 0), dtype)


def _columns(
    text: Text, row_starts: NDArray[np.int64], layout: Layout
) -> Iterator[tuple[int, _Column]]:
    """Each column that is neither an axis nor a list, with its number."""
    if not len(row_starts):
        return
    first = int(row_starts[0])
    lines = text.terminated(slice(first, text.line_end(int(row_starts[-1]))))
    marks = layout.dialect.marks

    def take(cursors: NDArray[np.int64]) -> tuple[int, NDArray[np.int64], NDArray[np.float64]]:
        """One field of each row. The cursors move past it."""
        spans, values = np.empty((len(cursors), 2), np.int64), np.empty(len(cursors))

        def take_part(part: slice) -> int:
            scratch = np.empty(kernels.SCRATCH_SIZE, np.uint8)
            return kernels.take_field(
                lines, *marks, cursors[part], spans[part], values[part], scratch
            )

        return reduce(or_, parallel.each(take_part, parallel.parts(len(cursors)))), spans, values

    cursors = row_starts - first
    for number in count():
        if not (cursors != kernels.ENDED).any():
            return
        require_few_fields(number + 1)
        kinds, spans, values = take(cursors)
        if number in layout.lists:
            for taken in range(int(values.max())):
                longer = cursors[values > taken]
                take(longer)
                cursors[values > taken] = longer
        elif number not in layout.axes:
            spans += first
            yield number, _Column(text, kinds, spans, values)


def _unquoted(word: str) -> str:
    if len(word) > 1 and word[0] == word[-1] == '"':
        word = word[1:-1].replace('""', '"')
    return without_guard(word)


def without_guard(word: str) -> str:
    """The word without the apostrophe that keeps a spreadsheet from running it as a formula."""
    return _GUARDED_FORMULA.sub("", word) if word[:1] == "'" else word
