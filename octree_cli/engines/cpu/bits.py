"""Counting the bits of an integer, inside kernels."""

from typing import Any

from llvmlite import ir

from octree_cli.engines.cpu.vectors import emitting, intrinsic

_ZERO_IS_DEFINED = ir.IntType(1)(0)


@intrinsic
def leading_zeros(_: Any, number: Any) -> Any:
    return number(number), emitting(lambda builder, bits: builder.ctlz(bits, _ZERO_IS_DEFINED))


@intrinsic
def trailing_zeros(_: Any, number: Any) -> Any:
    return number(number), emitting(lambda builder, bits: builder.cttz(bits, _ZERO_IS_DEFINED))


@intrinsic
def count_ones(_: Any, number: Any) -> Any:
    return number(number), emitting(lambda builder, bits: builder.ctpop(bits))
