"""A vector of numbers for Numba kernels, with loads, stores and arithmetic.

The compiler vectorises a plain loop only when it can prove that rows do not overlap, and between
rows of one array it often cannot; the tree walk then runs ten times slower. These operations say
what is meant. LLVM maps them to whatever vector instructions the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

WIDTH = 16
_ROW = 8
# Callers do not pass the typing context, which a type checker cannot know.
intrinsic: Callable[[Callable], Callable[..., Any]] = extending.intrinsic
_FAST = ("contract", "nsz")


def padded(length: int) -> int:
    """The least whole number of vectors' worth that holds `length`."""
    return -(-length // WIDTH) * WIDTH


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised floats from the start of a cache line, where vector loads are fastest."""
    size = math.prod(shape)
    spare = np.empty(size + _ROW)
    start = -spare.ctypes.data % 64 // 8
    return spare[start : start + size].reshape(shape)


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


def _as_vectors(context: Any, builder: Any, signature: Any, arguments: Any) -> list[Any]:
    kind, pairs = signature.return_type, zip(arguments, signature.args, strict=True)
    return [_broadcast(context, builder, value, source, kind) for value, source in pairs]


def _define(operation: Callable, on_floats: Any, on_integers: str = "") -> None:
    """Give an operator its meaning for two vectors, or for a vector and a number."""

    @type_callable(operation)
    def result_type(context: Any) -> Callable:
        return lambda a, b: a if isinstance(a, Vector) else b if isinstance(b, Vector) else None

    @lower_builtin(operation, Vector, Vector)
    @lower_builtin(operation, Vector, types.Number)
    @lower_builtin(operation, types.Number, Vector)
    def lower(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, b = _as_vectors(context, builder, signature, arguments)
        if signature.return_type.dtype == types.int64:
            return getattr(builder, on_integers)(a, b)
        if callable(on_floats):
            return on_floats(builder, a, b)
        return getattr(builder, on_floats)(a, b, flags=_FAST)


def larger(a: Any, b: Any) -> Any:
    """The larger in each lane; `b` where `a` is NaN. For compiled code only."""


def smaller(a: Any, b: Any) -> Any:
    """The smaller in each lane; `b` where `a` is NaN. For compiled code only."""


_define(operator.add, "fadd", "add")
_define(operator.sub, "fsub", "sub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
_define(operator.and_, None, "and_")
_define(operator.xor, None, "xor")
_define(operator.or_, None, "or_")
_define(operator.lshift, None, "shl")
_define(operator.rshift, None, "ashr")
_define(larger, lambda build, a, b: build.select(build.fcmp_ordered(">", a, b), a, b))
_define(smaller, lambda build, a, b: build.select(build.fcmp_ordered("<", a, b), a, b))


def _forbid_unrolling(builder: Any) -> None:
    """Loops over vectors are short: unrolled, they spend more on setting up and compile slowly.

    LLVM leaves a loop alone if it holds a convergent call, and this one becomes no instruction.
    """
    nothing = ir.FunctionType(ir.VoidType(), [])
    marker = cgutils.get_or_insert_function(builder.module, nothing, "llvm.sideeffect")
    builder.call(marker, [], attrs=("convergent",))


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    _forbid_unrolling(builder)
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


@intrinsic
def if_above(typing: Any, a: Any, b: Any, value: Any) -> Any:
    """The value in each lane where `a` is above `b`, else 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, chosen = _as_vectors(context, builder, signature, arguments)
        return builder.select(builder.fcmp_ordered(">", left, right), chosen, chosen.type(None))

    return a(a, b, value), emit


@intrinsic
def polynomial(typing: Any, coefficients: Any, x: Any) -> Any:
    """By Horner's rule, from a tuple of numbers or of vectors with the highest power first."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, *lower = (
            _broadcast(context, builder, value, coefficients.dtype, x)
            for value in cgutils.unpack_tuple(builder, arguments[0])
        )
        for value in lower:
            total = builder.fadd(builder.fmul(total, arguments[1], flags=_FAST), value, flags=_FAST)
        return total

    return x(coefficients, x), emit


@intrinsic
def any_above(typing: Any, a: Any, b: Any) -> Any:
    """Whether `a` is above `b` in any lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        compare = builder.icmp_signed if a.dtype == types.int64 else builder.fcmp_ordered
        above = compare(">", arguments[0], _broadcast(context, builder, arguments[1], b, a))
        flags = builder.bitcast(above, ir.IntType(WIDTH))
        return builder.icmp_unsigned("!=", flags, flags.type(0))

    return types.boolean(a, b), emit


def _shuffle(builder: Any, a: Any, b: Any, picks: list[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.VectorType(cgutils.int32_t, len(picks))(picks))


@intrinsic
def lane_sum(typing: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total, step = arguments[0], WIDTH
        while step := step // 2:
            partners = [lane ^ step for lane in range(WIDTH)]
            total = builder.fadd(total, _shuffle(builder, total, total, partners))
        return builder.extract_element(total, cgutils.int32_t(0))

    return types.float64(value), emit


@intrinsic
def gather_rows(typing: Any, array: Any, starts: Any, first: Any) -> Any:
    """Eight vectors: lane i of the jth is ``array[starts[0, first + i] + j]``.

    Loading each lane's eight numbers at once, and transposing, beats gathering them singly.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(array)(context, builder, arguments[0]).data
        places = context.make_array(starts)(context, builder, arguments[1])
        row_type, vectors = ir.VectorType(ir.DoubleType(), _ROW).as_pointer(), []
        for lane in range(WIDTH):
            cell = [cgutils.intp_t(0), builder.add(arguments[2], cgutils.intp_t(lane))]
            start = cgutils.get_item_pointer(context, builder, starts, places, cell)
            address = builder.gep(data, [builder.load(start)])
            vectors.append(builder.load(builder.bitcast(address, row_type), align=8))
        for step in 1, 2, 4:
            for low in (lane for lane in range(WIDTH) if not lane & step):
                a, b = vectors[low], vectors[low + step]
                picks = [j - step + _ROW if j & step else j for j in range(_ROW)]
                vectors[low] = _shuffle(builder, a, b, picks)
                vectors[low + step] = _shuffle(builder, a, b, [j + step for j in picks])
        while len(vectors) > _ROW:
            both = list(range(2 * vectors[0].type.count))
            lows = [low for low in range(len(vectors)) if not low & _ROW]
            vectors = [_shuffle(builder, vectors[low], vectors[low + _ROW], both) for low in lows]
        return context.make_tuple(builder, signature.return_type, vectors)

    return types.UniTuple(Vector(types.float64), _ROW)(array, starts, types.intp), emit
