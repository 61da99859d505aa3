"""Sixteen float32 values in one SIMD register, for Numba.

Numba vectorises long loops only, and the filters' matrices are 16 wide: one 4x4 patch, or one row
of a covariance. LLVM splits the register where the processor's are narrower. Indices count
elements of a C-contiguous array as if it were flat, and are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, register_model

# Callers leave out an intrinsic's first argument, which Numba's own annotations do not say.
intrinsic: Callable[[Callable[..., Any]], Any] = extending.intrinsic

WIDTH = 16
SIDE = 4

_INT = ir.IntType(32)
_REGISTER = ir.VectorType(ir.FloatType(), WIDTH)
_ROW = ir.VectorType(ir.FloatType(), SIDE)
_FAST = ("contract", "nnan", "ninf", "nsz")


class Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = Lanes()


@register_model(Lanes)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        models.PrimitiveModel.__init__(self, manager, kind, _REGISTER)


def _at(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())


def _pick(builder: Any, first: Any, second: Any, lanes: Any) -> Any:
    lanes = list(lanes)
    return builder.shuffle_vector(
        first, second, ir.Constant(ir.VectorType(_INT, len(lanes)), lanes)
    )


def _patch_rows(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    array, index, stride = values[:3]
    starts = (builder.add(index, builder.mul(stride, stride.type(row))) for row in range(SIDE))
    return [_at(context, builder, signature.args[0], array, start, _ROW) for start in starts]


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_at(context, builder, array, values[0], values[1], _REGISTER), align=4)

    return _LANES(array, types.intp), build


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(
            values[2], _at(context, builder, array, values[0], values[1], _REGISTER), align=4
        )

    return types.void(array, types.intp, _LANES), build


@intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        first = builder.insert_element(_REGISTER(ir.Undefined), values[0], _INT(0))
        return _pick(builder, first, first, [0] * WIDTH)

    return _LANES(types.float32), build


@intrinsic
def spread_from(typing: Any, array: Any, index: Any) -> Any:
    """One element of an array in every lane."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        value = builder.load(_at(context, builder, array, values[0], values[1], ir.FloatType()))
        first = builder.insert_element(_REGISTER(ir.Undefined), value, _INT(0))
        return _pick(builder, first, first, [0] * WIDTH)

    return _LANES(array, types.intp), build


@intrinsic
def total(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(ir.FloatType(), [ir.FloatType(), _REGISTER])
        name = f"llvm.vector.reduce.fadd.v{WIDTH}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [ir.FloatType()(-0.0), values[0]], fastmath=("reassoc",))

    return types.float32(_LANES), build


@intrinsic
def store_totals(typing: Any, array: Any, index: Any, a: Any, b: Any, c: Any, d: Any) -> Any:
    """The totals of four registers, side by side. Together they take half the additions."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def folded(first: Any, second: Any, run: int, lanes: int) -> Any:
            """Add the two halves of each run of lanes."""
            low = [lane for lane in range(lanes) if lane % run < run // 2]
            halves = (_pick(builder, first, second, (n + k for n in low)) for k in (0, run // 2))
            return builder.fadd(*halves)

        pairs = [folded(values[at], values[at + 1], 16, 32) for at in (2, 4)]
        sums = folded(pairs[0], pairs[1], 8, 32)
        for run in (4, 2):
            sums = folded(sums, sums, run, 4 * run)
        builder.store(sums, _at(context, builder, array, values[0], values[1], _ROW), align=4)

    return types.void(array, types.intp, *[_LANES] * 4), build


@intrinsic
def load_patch(typing: Any, array: Any, index: Any, stride: Any) -> Any:
    """The 4x4 patch whose corner is at ``index``, in rows that are ``stride`` apart."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        a, b, c, d = (
            builder.load(row, align=4) for row in _patch_rows(context, builder, signature, values)
        )
        upper, lower = _pick(builder, a, b, range(2 * SIDE)), _pick(builder, c, d, range(2 * SIDE))
        return _pick(builder, upper, lower, range(WIDTH))

    return _LANES(array, types.intp, types.intp), build


@intrinsic
def add_to_patch(typing: Any, array: Any, index: Any, stride: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        for number, row in enumerate(_patch_rows(context, builder, signature, values)):
            part = _pick(builder, values[3], values[3], range(SIDE * number, SIDE * number + SIDE))
            builder.store(builder.fadd(builder.load(row, align=4), part), row, align=4)

    return types.void(array, types.intp, types.intp, _LANES), build


@intrinsic
def add_product(typing: Any, start: Any, left: Any, right: Any) -> Any:
    """``start + left * right``."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        product = builder.fmul(values[1], values[2], flags=_FAST)
        return builder.fadd(values[0], product, flags=_FAST)

    return _LANES(_LANES, _LANES, _LANES), build


def _lanewise(instruction: str) -> Any:
    def operation(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return getattr(builder, instruction)(*values, flags=_FAST)

        return _LANES(_LANES, _LANES), build

    return intrinsic(operation)


plus, minus, times = _lanewise("fadd"), _lanewise("fsub"), _lanewise("fmul")
