"""The fields in the extra bytes that follow each point's standard ones."""

import struct
from typing import Any, NamedTuple, Self

import laspy
import numpy as np
from laspy.extradims import get_id_for_extra_dim_type
from laspy.vlrs.known import ExtraBytesStruct
from numpy.typing import NDArray

DESCRIPTOR_SIZE = 192
NAME_BYTES = 32
MOST_EXTRAS = 0xFFFF // DESCRIPTOR_SIZE

# In a descriptor: the flags that say which of the later parts are given, and those parts.
_OPTIONS, _HAS_RANGE = 3, 0b110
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
        """Extras with equal meanings can share their bytes: the name, type, scale and no-data."""
        options = self.descriptor[_OPTIONS]
        no_data = self.descriptor[_NO_DATA] if options & _HAS_NO_DATA else None
        scaling = self.descriptor[_SCALES_AND_OFFSETS] if options & _HAS_SCALE_OR_OFFSET else None
        return self.name, self.dtype, no_data, scaling

    def without_range(self) -> Self:
        """Without the declared minimum and maximum, which hold for one file only."""
        descriptor = bytearray(self.descriptor)
        if ExtraBytesStruct.from_buffer_copy(descriptor).data_type:  # else the flags are a size
            descriptor[_OPTIONS] &= ~_HAS_RANGE
            descriptor[_RANGE] = bytes(_RANGE.stop - _RANGE.start)
        return self._replace(descriptor=bytes(descriptor))

    def scaled(self, stored: NDArray[Any]) -> NDArray[Any]:
        parsed = ExtraBytesStruct.from_buffer_copy(self.descriptor)
        if not parsed.data_type or (parsed.scale is None and parsed.offset is None):
            return stored
        scale, offset = parsed.scale, parsed.offset
        return np.asarray(
            stored * (1 if scale is None else scale) + (0 if offset is None else offset)
        )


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
