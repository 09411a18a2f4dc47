"""Vectors of WIDTH numbers, and plain pointers, for numba kernels.

numba's own vectoriser gives up on loops this short. LLVM maps these vectors onto whatever the
processor has, and rounds each operation as it would a scalar's. They support +, - and *. Pointers
spare a helper the counting of references, over which threads would contend.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.codegen import get_host_cpu_features
from numba.extending import models, overload, register_model

WIDTH = 16
HAS_AVX512 = "+avx512f" in get_host_cpu_features()

# These exist only inside kernels.
type Vector = Any
type Pointer = Any

intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

_INT32 = ir.IntType(32)


class _VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: _VectorType) -> None:
        lane = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(lane, WIDTH))


def emitting(emit: Callable[..., Any]) -> Callable[..., Any]:
    """numba's code generator for `emit(builder, *arguments)`."""
    return lambda _context, builder, _signature, arguments: emit(builder, *arguments)


@intrinsic
def pointer(_: Any, array: Any) -> Any:
    """To the start of a contiguous array, which must be an argument of the kernel."""

    def emit(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return context.make_array(array)(context, builder, arguments[0]).data

    return types.CPointer(array.dtype)(array), emit


@intrinsic
def scratch(_: Any, vectors: Any, dtype: Any) -> Any:
    """Aligned room for some vectors on the stack, until the caller returns.

    A pointer may stand for the `dtype` of its numbers. A kernel that makes an array instead takes
    ten times as long to load.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        room = builder.alloca(context.get_value_type(_VectorType(dtype.dtype)), arguments[0])
        return builder.bitcast(room, context.get_value_type(signature.return_type))

    return types.CPointer(dtype.dtype)(types.intp, dtype), emit


def _address(builder: Any, numbers: Any, at: Any) -> Any:
    vector = ir.VectorType(numbers.type.pointee, WIDTH)
    return builder.bitcast(builder.gep(numbers, [at]), vector.as_pointer())


@intrinsic
def load(_: Any, numbers: Any, at: Any) -> Any:
    def emit(builder: Any, numbers: Any, at: Any) -> Any:
        return builder.load(_address(builder, numbers, at), align=1)

    return _VectorType(numbers.dtype)(numbers, types.intp), emitting(emit)


@intrinsic
def store(_: Any, numbers: Any, at: Any, vector: Any) -> Any:
    def emit(builder: Any, numbers: Any, at: Any, vector: Any) -> None:
        builder.store(vector, _address(builder, numbers, at), align=1)

    return types.void(numbers, types.intp, _VectorType(numbers.dtype)), emitting(emit)


def _shuffled(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, WIDTH)(lanes))


def _spread(builder: Any, number: Any) -> Any:
    blank = ir.VectorType(number.type, WIDTH)(ir.Undefined)
    return _shuffled(builder, builder.insert_element(blank, number, _INT32(0)), [0] * WIDTH)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _VectorType(number)(number), emitting(_spread)


def _where_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@intrinsic
def where_below(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return then(a, b, then, otherwise), emitting(_where_below)


@intrinsic
def widened(_: Any, vector: Any) -> Any:
    """In float64."""
    wide = ir.VectorType(ir.DoubleType(), WIDTH)
    return _VectorType(types.float64)(vector), emitting(lambda builder, v: builder.fpext(v, wide))


@intrinsic
def plus_product(_: Any, total: Any, a: Any, b: Any) -> Any:
    """`total + a * b`, which may be fused."""

    def emit(builder: Any, total: Any, a: Any, b: Any) -> Any:
        return builder.fadd(total, builder.fmul(a, b, flags=["contract"]), flags=["contract"])

    return total(total, a, b), emitting(emit)


def _greater(builder: Any, a: Any, b: Any) -> Any:
    return _where_below(builder, b, a, a, b)


@intrinsic
def greatest(_: Any, vector: Any) -> Any:
    def emit(builder: Any, vector: Any) -> Any:
        for bit in range(WIDTH.bit_length() - 1):
            partners = _shuffled(builder, vector, [lane ^ 1 << bit for lane in range(WIDTH)])
            vector = _greater(builder, vector, partners)
        return builder.extract_element(vector, _INT32(0))

    return vector.dtype(vector), emitting(emit)


def _lanewise(operation: Callable[[Any, Any, Any], Any], result: Any = None) -> Any:
    """A function of two vectors. Either may be a number, which then stands in every lane."""

    def emit(builder: Any, *pair: Any) -> Any:
        vectors = (v if isinstance(v.type, ir.VectorType) else _spread(builder, v) for v in pair)
        return operation(builder, *vectors)

    def function(_: Any, a: Any, b: Any) -> Any:
        vector = a if isinstance(a, _VectorType) else b
        pair = (kind if kind == vector else vector.dtype for kind in (a, b))
        return (result or vector)(*pair), emitting(emit)

    return intrinsic(function)


def _mask(builder: Any, a: Any, b: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("<", a, b), ir.IntType(WIDTH))
    return builder.zext(bits, ir.IntType(64))


greater = _lanewise(_greater)
lesser = _lanewise(lambda builder, a, b: _where_below(builder, a, b, a, b))
lanes_below = _lanewise(_mask, types.int64)  # bit i is set where a[i] < b[i]
count_below = _lanewise(lambda builder, a, b: builder.ctpop(_mask(builder, a, b)), types.int64)


def _define(symbol: Any, function: Any) -> None:
    def choose(a, b):  # type: ignore[no-untyped-def]  # numba wants the lambda's very signature
        if isinstance(a, _VectorType) or isinstance(b, _VectorType):
            return lambda a, b: function(a, b)
        return None

    overload(symbol, jit_options={"forceinline": True, "no_cfunc_wrapper": True})(choose)


_define(operator.add, _lanewise(ir.IRBuilder.fadd))
_define(operator.sub, _lanewise(ir.IRBuilder.fsub))
_define(operator.mul, _lanewise(ir.IRBuilder.fmul))
