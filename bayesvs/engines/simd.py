"""A vector of eight numbers for Numba kernels, with loads, stores and arithmetic.

The compiler vectorises a plain loop only when it can prove that rows do not overlap, and between
rows of one array it often cannot; the tree walk then runs ten times slower. These operations say
what is meant. LLVM maps them to whatever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

WIDTH = 8
_FAST = ("contract", "nsz")


class Vector(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        super().__init__(f"Vector({dtype})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, WIDTH))


def _broadcast(context: Any, builder: Any, value: Any, source: types.Type, target: Vector) -> Any:
    if isinstance(source, Vector):
        return value
    empty = ir.Constant(context.get_value_type(target), None)
    element = context.cast(builder, value, source, target.dtype)
    first = builder.insert_element(empty, element, cgutils.int32_t(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(cgutils.int32_t, WIDTH)(None))


def _define(operation: Callable, on_floats: Any, on_integers: str = "") -> None:
    """Give an operator its meaning for two vectors, or for a vector and a number."""

    @type_callable(operation)
    def result_type(context: Any) -> Callable:
        return lambda a, b: a if isinstance(a, Vector) else b if isinstance(b, Vector) else None

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind, pairs = signature.return_type, zip(arguments, signature.args, strict=True)
        a, b = (_broadcast(context, builder, value, source, kind) for value, source in pairs)
        if kind.dtype == types.int64:
            return getattr(builder, on_integers)(a, b)
        if callable(on_floats):
            return on_floats(builder, a, b)
        return getattr(builder, on_floats)(a, b, flags=_FAST)


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where `a` is NaN. For compiled code only."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where `a` is NaN. For compiled code only."""


def if_above(a: Any, b: Any) -> Any:
    """1 in each lane where `a` is above `b`, else 0. For compiled code only."""


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.or_, None, "or_")
_define(operator.lshift, None, "shl")
_define(operator.rshift, None, "ashr")
_define(larger, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))
_define(if_above, lambda build, a, b: build.uitofp(build.fcmp_ordered(">", a, b), a.type))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    cell = cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])
    return builder.bitcast(cell, context.get_value_type(Vector(kind.dtype)).as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any, lane: Any) -> Any:
    """``array[row, lane : lane + WIDTH]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return Vector(array.dtype)(array, types.intp, types.intp), emit


@intrinsic
def store(typing: Any, array: Any, row: Any, lane: Any, value: Any) -> Any:
    """``array[row, lane : lane + WIDTH] = value``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = _broadcast(context, builder, arguments[3], value, Vector(array.dtype))
        builder.store(vector, _address(context, builder, signature, arguments), align=8)

    return types.void(array, types.intp, types.intp, value), emit


@intrinsic
def reinterpret(typing: Any, value: Any) -> Any:
    """The same bits, read as integers if they were floats, and the other way round."""
    other = types.int64 if getattr(value, "dtype", value) == types.float64 else types.float64
    result = Vector(other) if isinstance(value, Vector) else other

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.bitcast(arguments[0], context.get_value_type(result))

    return result(value), emit
