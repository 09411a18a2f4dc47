"""Conditions on fields, such as `classification == 2,9`. They are parsed, never run as code."""

import operator
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from octree_cli.cloud.cloud import Cloud, unknown_field
from octree_cli.cloud.fields import AXES, is_numeric
from octree_cli.cloud.names import missing_value
from octree_cli.runtime.errors import DataError, Option, OptionError, Phrase
from octree_cli.space.rounding import face_slack

Mask = NDArray[np.bool_]

_CONDITION = re.compile(r"\s*([^=!<>]+?)\s*(==|!=|<=|>=|<|>)(.*)", re.S)
_VALUE = re.compile(r"""\s*(?:"([^"]*)"|'([^']*)'|([^,"'=<>]*[^,"'=<>\s]))\s*(?:,|$)""")
_ORDERS: dict[str, Any] = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


class Condition(NamedTuple):
    field: str
    comparison: str
    values: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        found = _CONDITION.fullmatch(text)
        if not found or not found[3] or _VALUE.sub("", found[3]):
            raise _malformed(text, "a field, one of == != < <= > >=, and a value")
        values = tuple("".join(groups) for groups in _VALUE.findall(found[3]))
        if found[2] in _ORDERS and (len(values) > 1 or _number(values[0]) is None):
            raise _malformed(text, f"one number after {found[2]}")
        return cls(found[1].strip("\"'"), found[2], values)

    def mask(self, cloud: Cloud) -> Mask:
        """Whether each point meets the condition.

        A cloud that lacks the field is tested on the value that a merge would give it.
        """
        name = cloud.name_for(self.field)
        values = cloud.field(name) if name in cloud else np.full(len(cloud), missing_value(name))
        if not is_numeric(values.dtype):
            if self.comparison in _ORDERS:
                raise DataError(f"{name} is text, which can be compared only with == and !=")
            matches = [values.astype(object) == text for text in self.values]
        else:
            numbers = [_number(text) for text in self.values]
            if None in numbers and name in cloud:
                word = self.values[numbers.index(None)]
                raise DataError(f"{name} holds numbers, not text such as {word!r}")
            offset = cloud.origin.offsets[AXES.index(name)] if name in AXES else 0
            matches = [_equals(values, number, offset) for number in numbers]
        is_equal: Mask = reduce(operator.or_, matches)
        if self.comparison not in _ORDERS:
            return is_equal if self.comparison == "==" else ~is_equal
        with np.errstate(over="ignore"):
            is_ordered: Mask = _ORDERS[self.comparison](values, _number(self.values[0]))
        return is_ordered | is_equal if "=" in self.comparison else is_ordered & ~is_equal


@dataclass(frozen=True)
class Selection:
    """The points that meet every condition."""

    conditions: tuple[Condition, ...]

    @classmethod
    def parse(cls, where: str | Iterable[str]) -> Self:
        return cls(tuple(map(Condition.parse, [where] if isinstance(where, str) else where)))

    def __bool__(self) -> bool:
        return bool(self.conditions)

    def require_fields(self, clouds: Iterable[Cloud]) -> None:
        """Raise unless each field is in one of the clouds. It stops as soon as all are found."""
        unknown = [condition.field for condition in self.conditions]
        known = dict[str, None]()
        for cloud in clouds:
            known |= dict.fromkeys(cloud.fields)
            if not (unknown := [name for name in unknown if name not in cloud]):
                return
        if unknown:
            raise unknown_field(unknown[0], known)

    def mask(self, cloud: Cloud) -> Mask:
        return reduce(operator.and_, (condition.mask(cloud) for condition in self.conditions))

    def masked(self, cloud: Cloud) -> Cloud:
        """The cloud without fields, and with NaN in unselected rows, so that no row moves."""
        points = cloud.measured_points()
        return cloud.bare(np.where(self.mask(cloud)[:, None], points, np.nan) if self else points)

    def masked_with_fields(self, cloud: Cloud) -> Cloud:
        return cloud.replaced(points=self.masked(cloud).points)


EVERY_POINT = Selection(())


def _equals(values: NDArray[Any], number: float | None, offset: float) -> Any:
    if number is None:
        return np.zeros(len(values), np.bool_)
    if number != number:
        return np.isnan(values)
    with np.errstate(over="ignore"):
        if values.dtype == np.float64 and abs(number) < np.inf:
            # LAS stores 0.35 as 35 times 0.01, which is not the float64 nearest to 0.35.
            return abs(values - number) <= face_slack(float(number), values.dtype, offset)
        return values == number


def _number(text: str) -> float | None:
    """The number, or None. An integer stays an int, to keep all the digits of a 64-bit field."""
    try:
        return int(text) if re.fullmatch(r"[-+]?\d{1,20}", text) else float(text)
    except ValueError:
        return None


def _malformed(text: str, expected: str) -> OptionError:
    return OptionError(
        Phrase("{} takes {}, not {!r}", Option("where"), expected, text),
        "write 'classification == 2,9' for either class, and repeat the option to mean \"and\"",
    )
