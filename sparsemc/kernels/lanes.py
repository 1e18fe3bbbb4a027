"""Explicit vector arithmetic for Numba.

Numba does not vectorise a short loop over a gathered row. An LLVM vector does, and LLVM
lowers it to whatever the CPU has (AVX-512, AVX2, SSE, NEON). A dense operand is a
C-contiguous array whose rows are whole panels of `LANES` numbers: see `panels.py`.

A kernel that keeps a whole row in registers takes a `width`: a tuple, whose length Numba knows
as it compiles. So it is compiled once for each width.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from sparsemc.arrays import Array
from sparsemc.kernels.compiler import intrinsic

LANES = 16
# A whole row is a multiple of this many numbers.
ROW_STEP = 8
Width: TypeAlias = tuple[int, ...]


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Lanes({dtype}, {count})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, lanes.count))


def width_of(dense: Array) -> Width:
    return (0,) * (int(dense.shape[1]) // ROW_STEP)


def _pointer(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row, panel = (context.cast(builder, args[k], signature.args[k], types.uintp) for k in (1, 2))
    width = builder.extract_value(array.shape, 1)
    start = builder.add(builder.mul(row, width), builder.mul(panel, panel.type(lanes.count)))
    return builder.bitcast(builder.gep(array.data, [start]), context.get_value_type(lanes).as_pointer())


def _loading(lanes: Lanes) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, args, lanes), align=4)

    return build


@intrinsic
def load(typing: Any, array: Any, row: Any, panel: Any) -> Any:
    """Return one panel of one row."""
    lanes = Lanes(array.dtype)
    return (lanes(array, row, panel), _loading(lanes)) if array.layout == "C" else None


@intrinsic
def load_row(typing: Any, array: Any, row: Any, part: Any, width: Any) -> Any:
    """Return a whole row or, where the array holds several side by side, the one numbered `part`."""
    lanes = Lanes(array.dtype, ROW_STEP * len(width))
    return (lanes(array, row, part, width), _loading(lanes)) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, row: Any, part: Any, value: Any) -> Any:
    """Overwrite what `load` or `load_row` would return."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _pointer(context, builder, signature, args, value), align=4)

    fits = array.layout == "C" and array.dtype == value.dtype
    return (types.void(array, row, part, value), build) if fits else None


@intrinsic
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Return `value` in every lane: of a panel of the array `like`, or of lanes like those."""
    lanes = like if isinstance(like, Lanes) else Lanes(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar, int32 = context.cast(builder, args[0], value, lanes.dtype), ir.IntType(32)
        first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), scalar, int32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(int32, lanes.count)(None))

    return lanes(value, like), build


@intrinsic
def reaches(typing: Any, value: Any, bar: Any) -> Any:
    """Say whether any lane is at least its lane of `bar`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered(">=", *args), ir.IntType(value.count))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(value, bar), build


@intrinsic
def widen(typing: Any, value: Any) -> Any:
    """Return the lanes in float64."""
    wide = Lanes(types.float64)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return args[0] if value == wide else builder.fpext(args[0], context.get_value_type(wide))

    return wide(value), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def part(start: int) -> Any:
            picks = ir.VectorType(ir.IntType(32), ROW_STEP)(list(range(start, start + ROW_STEP)))
            return builder.shuffle_vector(args[0], args[0], picks)

        # Folded by hand: LLVM pads a width that is no power of two.
        folded = part(0)
        for start in range(ROW_STEP, value.count, ROW_STEP):
            folded = builder.fadd(folded, part(start), flags=["contract"])
        scalar, name = folded.type.element, f"llvm.vector.reduce.fadd.v{ROW_STEP}f{value.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(scalar, [scalar, folded.type]), name
        )
        return builder.call(reduce, [scalar(-0.0), folded], fastmath=["reassoc"])

    return value.dtype(value), build


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return getattr(builder, instruction)(*args, flags=["contract"])

        return a(a, b), build

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's signature
        return (lambda a, b: apply(a, b)) if isinstance(a, Lanes) and a == b else None

    overload(python_operator)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
