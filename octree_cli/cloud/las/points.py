"""The bytes of LAS points, and the fields in them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import laspy
import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.fields import Fields, Points
from octree_cli.cloud.las import grid
from octree_cli.cloud.las.layout import FIRST_EXTENDED_FORMAT, Layout
from octree_cli.cloud.names import SCAN_ANGLE_UNIT
from octree_cli.runtime import parallel
from octree_cli.runtime.arrays import blockwise
from octree_cli.runtime.indexing import take_rows

_FLAGS_AT_ONCE = 1 << 18
_FLAGS, _WITHHELD = 15, (0x80, 0x04)  # the byte, and its bit in the old and the extended formats


@dataclass(frozen=True, eq=False)
class LasPoints:
    layout: Layout
    rows: NDArray[np.uint8]  # (points, bytes of each)

    @classmethod
    def zeros(cls, layout: Layout, count: int) -> Self:
        return cls(layout, np.zeros((count, layout.row_type.itemsize), np.uint8))

    @classmethod
    def packing(cls, layout: Layout, count: int, fields: Fields) -> tuple[Self, list[str]]:
        """Points with fields that `field` once gave, and the names of those that came out exact."""
        las, exact = cls.zeros(layout, count), [n for n in layout.standard_names if n in fields]

        def pack(block: slice) -> None:
            standard = las.view(block).standard()
            for name in exact:
                standard[name] = fields[name][block]

        parallel.each(pack, parallel.blocks(count))
        for index, extra in enumerate(layout.extras):
            names = [name for name, slot in layout.slots.items() if slot.extra == index]
            if fields.keys() >= set(names):
                values = np.stack([fields[name] for name in names], axis=1)
                values = values.reshape(count, *extra.dtype.shape)
                with np.errstate(all="ignore"):
                    las.extra(index)[:] = extra.stored(values)
                    is_exact = np.array_equal(
                        extra.values(las.extra(index)), values, equal_nan=True
                    )
                exact += names * is_exact
        return las, exact

    def integers(self) -> NDArray[np.int32]:
        """A view of the stored coordinates, which lead every point format."""
        return self.rows[:, :12].view("<i4")

    def decode(self, points: Points, drops_withheld: bool = False) -> None:
        """Fills `points` with the coordinates. Withheld points may get NaN instead."""

        def decode(block: slice) -> None:
            some = self.view(block)
            grid.decode(some.integers(), self.layout.scales, self.layout.offsets, points[block])
            if drops_withheld:
                points[block][np.flatnonzero(some.withheld())] = np.nan

        parallel.each(decode, parallel.blocks(len(points), grid.BLOCK))

    def standard(self) -> Any:
        """A view of the standard fields, by name, which laspy packs and unpacks."""
        return laspy.PackedPointRecord(self._columns()["standard"], self.layout.point_format)

    def extra(self, index: int) -> NDArray[Any]:
        """A view of one extra's stored values."""
        return np.asarray(self._columns()[str(index)])

    def field(self, name: str) -> NDArray[Any]:
        if (slot := self.layout.slots.get(name)) is None:
            return np.asarray(self.standard()[name])
        values = self.layout.extras[slot.extra].values(self.extra(slot.extra))
        return values if slot.component is None else values[:, slot.component]

    def withheld(self) -> NDArray[np.bool_]:
        flag = _WITHHELD[self.layout.format_id >= FIRST_EXTENDED_FORMAT]
        return np.asarray(
            blockwise(lambda rows: rows[:, _FLAGS] & flag != 0, self.rows, _FLAGS_AT_ONCE)
        )

    def take(self, rows: NDArray[np.integer[Any]]) -> Self:
        return replace(self, rows=take_rows(self.rows, rows))

    def view(self, rows: slice) -> Self:
        return replace(self, rows=self.rows[rows])

    def in_layout(self, layout: Layout) -> Self:
        """The points in a layout whose format holds their own; the same bytes where that works.

        Extras that `layout` lacks are dropped, and new fields are 0. The stored coordinates are
        not converted to another grid: a writer takes those from the cloud's points.
        """
        old, new = ([extra.meaning for extra in one.extras] for one in (self.layout, layout))
        is_same_format = layout.format_id == self.layout.format_id
        if is_same_format and old == new:
            return replace(self, layout=layout)
        converted = self.zeros(layout, len(self.rows))
        if is_same_format and old == new[: len(old)]:
            converted.rows[:, : self.rows.shape[1]] = self.rows
            return converted
        if len(self.rows):  # laspy cannot set a field of no points
            self._copy_standard_fields(converted)
        for index, meaning in enumerate(old):
            if meaning in new:
                converted.extra(new.index(meaning))[:] = self.extra(index)
                new[new.index(meaning)] = ()  # a second extra of that name takes the next place
        return converted

    def _copy_standard_fields(self, target: LasPoints) -> None:
        if target.layout.format_id == self.layout.format_id:
            target._columns()["standard"] = self._columns()["standard"]
            return
        target.integers()[:] = self.integers()
        for name in self.layout.standard_names:
            if name in target.layout.standard_names:
                target.standard()[name] = self.field(name)
            elif name == "scan_angle_rank":
                target.standard()["scan_angle"] = np.rint(self.field(name) / SCAN_ANGLE_UNIT)

    def _columns(self) -> Any:
        return self.rows.view(self.layout.row_type)[:, 0]
