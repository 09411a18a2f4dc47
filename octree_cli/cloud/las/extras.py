"""The fields in the extra bytes that follow each point's standard ones."""

import math
import struct
from typing import Any, NamedTuple, Self

import laspy
import numpy as np
from laspy.extradims import get_id_for_extra_dim_type
from laspy.vlrs.known import ExtraBytesStruct
from numpy.typing import NDArray

from octree_cli.cloud.ranges import Range

DESCRIPTOR_SIZE = 192
NAME_BYTES = 32
MOST_EXTRAS = 0xFFFF // DESCRIPTOR_SIZE

# In a descriptor: the flags that say which of the later parts are given, and those parts.
_TYPE, _OPTIONS, _HAS_RANGE = 2, 3, 0b110
_NO_DATA, _RANGE, _SCALES_AND_OFFSETS = slice(40, 64), slice(64, 112), slice(112, 160)
_HAS_NO_DATA, _HAS_SCALE_OR_OFFSET = 0b1, 0b11000


class Extra(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    descriptor: bytes

    @classmethod
    def described_by(cls, descriptor: bytes) -> Self:
        parsed = ExtraBytesStruct.from_buffer_copy(descriptor)
        return cls(parsed.name.decode(errors="replace"), parsed.dtype(), descriptor)

    @classmethod
    def new(cls, name: str, data_type: int, options: int = 0) -> Self:
        descriptor = struct.pack("<2xBB32s", data_type, options, name.encode())
        return cls.described_by(descriptor.ljust(DESCRIPTOR_SIZE, b"\0"))

    @classmethod
    def of_type(cls, name: str, dtype: np.dtype[Any]) -> Self:
        return cls.new(name, get_id_for_extra_dim_type(dtype))

    @property
    def meaning(self) -> tuple[Any, ...]:
        """The name, type, no-data value and scaling. Extras that agree in these can share bytes."""
        options = self.descriptor[_OPTIONS]
        no_data = self.descriptor[_NO_DATA] if options & _HAS_NO_DATA else None
        scaling = self.descriptor[_SCALES_AND_OFFSETS] if options & _HAS_SCALE_OR_OFFSET else None
        return self.name, self.dtype, no_data, scaling

    @property
    def declares_range(self) -> bool:
        return self._has(_HAS_RANGE)

    def values(self, stored: NDArray[Any]) -> NDArray[Any]:
        """The stored numbers scaled, with NaN for a declared no-data value."""
        values = stored
        if self._has(_HAS_SCALE_OR_OFFSET):
            scale, offset = self._scaling
            values = stored * scale + offset
        if self._has(_HAS_NO_DATA):
            values = values.astype(np.result_type(values, np.float32))
            values[stored == self._no_data] = np.nan
        return np.asarray(values)

    def stored(self, values: NDArray[Any]) -> NDArray[Any]:
        """The inverse of `values`, as nearly as rounding allows."""
        stored: Any = values
        if self._has(_HAS_SCALE_OR_OFFSET):
            scale, offset = self._scaling
            stored = (values - offset) / scale
            stored = stored if self.dtype.base.kind == "f" else np.rint(stored)
        stored = stored.astype(self.dtype.base)
        if self._has(_HAS_NO_DATA):
            stored = np.where(np.isnan(values), self._no_data, stored)
        return np.asarray(stored)

    def stored_ranges(self, stored: NDArray[Any]) -> list[Range]:
        """The range of each component's stored numbers, without the no-data value."""
        columns = np.ascontiguousarray(stored.reshape(len(stored), -1).T)
        if not self._has(_HAS_NO_DATA):
            return list(map(Range.of, columns))
        is_data = (stored != self._no_data).reshape(len(stored), -1).T
        return [Range.of(column[kept]) for column, kept in zip(columns, is_data, strict=True)]

    def with_ranges(self, ranges: list[Range]) -> Self:
        """A copy that declares these `stored_ranges`, or none if a component has no value."""
        descriptor = bytearray(self.descriptor)
        ends = np.zeros((2, 3), self._declared_type)
        if ranges and all(values.finite for values in ranges):
            for component, values in enumerate(ranges):
                ends[0, component], ends[1, component] = values.low, values.high
        else:
            descriptor[_OPTIONS] &= ~_HAS_RANGE
        descriptor[_RANGE] = ends.tobytes()
        return self._replace(descriptor=bytes(descriptor))

    @property
    def _declared_type(self) -> str:
        """The 8-byte type in which a descriptor gives this field's values."""
        return f"<{self.dtype.base.kind}8"

    def _has(self, flags: int) -> bool:
        """Whether any of these option flags is set. Untyped bytes have their size in that place."""
        return bool(self.descriptor[_TYPE] and self.descriptor[_OPTIONS] & flags)

    @property
    def _scaling(self) -> tuple[Any, Any]:
        parsed = ExtraBytesStruct.from_buffer_copy(self.descriptor)
        scale, offset = parsed.scale, parsed.offset
        return 1 if scale is None else scale, 0 if offset is None else offset

    @property
    def _no_data(self) -> NDArray[Any]:
        declared = np.frombuffer(self.descriptor[_NO_DATA], self._declared_type)
        with np.errstate(over="ignore"):
            return declared[: math.prod(self.dtype.shape)].astype(self.dtype.base)


def read_extras(descriptors: bytes, size: int) -> tuple[Extra, ...]:
    """The fields that `size` extra bytes hold. Bytes that nothing describes become one too."""
    extras = []
    for start in range(0, len(descriptors) - DESCRIPTOR_SIZE + 1, DESCRIPTOR_SIZE):
        try:
            extra = Extra.described_by(descriptors[start : start + DESCRIPTOR_SIZE])
        except laspy.LaspyException:  # a type that the standard does not have
            break
        if extra.dtype.itemsize > size:
            break
        extras.append(extra)
        size -= extra.dtype.itemsize
    for start in range(0, size, 255):
        extras.append(Extra.new(f"undescribed_{start}", 0, min(size - start, 255)))
    return tuple(extras)
