"""A cloud with all else that its file holds."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from octree_cli.formats.source import Points, Share, axis_positions, interleave

if TYPE_CHECKING:
    from octree_cli.formats.las_file import LasFile

# One value for each point, by name. Text is an object array of str.
Fields: TypeAlias = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class Scan:
    points: Points
    fields: Fields = field(default_factory=dict)  # apart from those in `las`
    left_out: tuple[str, ...] = ()  # what its file held and it does not
    comments: tuple[bytes, ...] = ()  # lines of a PLY header
    las: "LasFile | None" = None
    format_name: str = ""  # of its file

    def all_fields(self) -> Fields:
        return (self.las.fields() if self.las else {}) | self.fields

    def field_names(self) -> set[str]:
        return {*self.fields, *(self.las.extra_names() if self.las else ())}

    def take(self, rows: NDArray[np.integer[Any]]) -> "Scan":
        return replace(
            self,
            points=self.points.take(rows, axis=0),
            fields={name: values[rows] for name, values in self.fields.items()},
            las=self.las and self.las.take(rows),
        )

    def with_fields(self, added: Mapping[str, NDArray[Any]]) -> "Scan":
        return replace(self, fields=self.fields | dict(added))

    def moved_to(self, points: Points) -> "Scan":
        return replace(self, points=points, las=self.las and self.las.moved_to(points))


def named_fields(columns: Iterable[tuple[str, NDArray[Any]]]) -> Fields:
    """Fields of one value each, under names that differ from each other and from the axes'."""
    fields: Fields = {}
    for name, values in columns:
        parts = [(name, values)]
        if values.ndim > 1:
            flat = values.reshape(len(values), np.prod(values.shape[1:]))
            parts = [(f"{name}_{index}", part) for index, part in enumerate(flat.T)]
        for part_name, part in parts:
            fields[unused_name(part_name, {*fields, *"xyz"})] = part
    return fields


def unused_name(name: str, taken: Container[str]) -> str:
    number, unused = 1, name
    while unused in taken:
        unused = f"{name}_{(number := number + 1)}"
    return unused


def holds(dtype: Any, values: NDArray[Any]) -> bool:
    """Whether a number type can hold all the values exactly."""
    if values.dtype.kind not in "biuf":
        return False
    with np.errstate(invalid="ignore", over="ignore"):
        cast = values.astype(dtype)
        is_same = np.array_equal(cast.astype(values.dtype), values, equal_nan=True)
        return is_same and np.array_equal(cast < 0, values < 0)


def narrowed(values: NDArray[Any]) -> NDArray[Any]:
    """Whole numbers in the smallest of the usual types that holds them; others as they are."""
    dtypes = (np.uint8, np.uint16, np.int32, np.uint32, np.int64)
    return values.astype(next((dtype for dtype in dtypes if holds(dtype, values)), values.dtype))


def scans_of_columns(
    names: Sequence[str], columns: Sequence[NDArray[Any]], what: str, share: Share
) -> Iterator[Scan]:
    """From a file's named columns, of which `what` says what its format calls them."""
    axes = axis_positions(names, what)
    for chunk in share.chunks(len(columns[0])):
        others = [(names[i], columns[i][chunk]) for i in range(len(names)) if i not in axes]
        yield Scan(interleave([columns[axis][chunk] for axis in axes]), named_fields(others))
