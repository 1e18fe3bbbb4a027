"""Explicit vector arithmetic for Numba.

Numba does not vectorise a short loop over a gathered row. An LLVM vector does, and LLVM
lowers it to whatever the CPU has (AVX-512, AVX2, SSE, NEON). A dense operand is a
C-contiguous array whose rows are whole panels of `LANES` numbers: see `panels.py`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from sparsemc.kernels.compiler import intrinsic

LANES = 16


class Lanes(types.Type):
    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Lanes({dtype})")


@register_model(Lanes)
class LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        scalar = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(scalar, LANES))


def _panel_pointer(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row, panel = (context.cast(builder, args[k], signature.args[k], types.uintp) for k in (1, 2))
    width = builder.extract_value(array.shape, 1)
    start = builder.add(builder.mul(row, width), builder.mul(panel, panel.type(LANES)))
    vector = context.get_value_type(Lanes(signature.args[0].dtype))
    return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())


@intrinsic
def load(typing: Any, array: Any, row: Any, panel: Any) -> Any:
    """Return one panel of one row."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_panel_pointer(context, builder, signature, args), align=4)

    return (Lanes(array.dtype)(array, row, panel), build) if array.layout == "C" else None


@intrinsic
def store(typing: Any, array: Any, row: Any, panel: Any, value: Any) -> Any:
    """Overwrite one panel of one row."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[3], _panel_pointer(context, builder, signature, args), align=4)

    return (types.void(array, row, panel, value), build) if array.layout == "C" else None


@intrinsic
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Return `value` in every lane, in the precision of the array `like`."""
    lanes = Lanes(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[0], value, lanes.dtype)
        first = builder.insert_element(context.get_value_type(lanes)(ir.Undefined), scalar, ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return lanes(value, like), build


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
        scalar = args[0].type.element
        name = f"llvm.vector.reduce.fadd.v{LANES}f{value.dtype.bitwidth}"
        kind = ir.FunctionType(scalar, [scalar, args[0].type])
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [scalar(-0.0), args[0]], fastmath=["reassoc"])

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
_define(operator.mul, "fmul")
