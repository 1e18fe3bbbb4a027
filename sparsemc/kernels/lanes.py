"""Explicit vector arithmetic for Numba.

Numba does not vectorise a short loop over a gathered row. An LLVM vector does, and LLVM
lowers it to whatever the CPU has (AVX-512, AVX2, SSE, NEON). A dense operand is a
C-contiguous array whose rows are whole panels of `LANES` numbers: see `panels.py`.

A kernel that keeps a whole row in registers takes a `width`: a tuple, whose length Numba knows
as it compiles. So it is compiled once for each width.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import models, overload, register_model

from sparsemc.arrays import CACHE_LINE, Array
from sparsemc.kernels.compiler import intrinsic
from sparsemc.kernels.words import emit_prefetch

LANES = 16
# A whole row is a multiple of this many numbers.
ROW_STEP = 8
Width: TypeAlias = tuple[int, ...]


class Vector(types.Type):
    """An LLVM array of vectors. One vector of a width that is no power of two would be padded, and spill."""

    def __init__(self, dtype: Any, count: int = LANES) -> None:
        self.dtype, self.count = dtype, count
        self.step = ROW_STEP if count % LANES else LANES
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, lanes: Vector) -> None:
        vector = ir.VectorType(manager.lookup(lanes.dtype).get_value_type(), lanes.step)
        super().__init__(manager, lanes, ir.ArrayType(vector, lanes.count // lanes.step))


def width_of(dense: Array) -> Width:
    return (0,) * (int(dense.shape[1]) // ROW_STEP)


def _pointers(context: Any, builder: Any, signature: Any, args: Any, lanes: Vector) -> list[Any]:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    row, part = (context.cast(builder, args[k], signature.args[k], types.uintp) for k in (1, 2))
    start = builder.add(
        builder.mul(row, builder.extract_value(array.shape, 1)), builder.mul(part, part.type(lanes.count))
    )
    first = builder.bitcast(
        builder.gep(array.data, [start]), context.get_value_type(lanes).element.as_pointer()
    )
    return [builder.gep(first, [part.type(k)]) for k in range(lanes.count // lanes.step)]


def _loading(lanes: Vector) -> Callable[..., Any]:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointers = _pointers(context, builder, signature, args, lanes)
        return cgutils.pack_array(builder, [builder.load(pointer, align=4) for pointer in pointers])

    return build


@intrinsic
def load(typing: Any, array: Any, row: Any, panel: Any) -> Any:
    """Return one panel of one row."""
    lanes = Vector(array.dtype)
    return (lanes(array, row, panel), _loading(lanes)) if array.layout == "C" else None


@intrinsic
def load_row(typing: Any, array: Any, row: Any, part: Any, width: Any) -> Any:
    """Return a whole row or, where the array holds several side by side, the one numbered `part`."""
    lanes = Vector(array.dtype, ROW_STEP * len(width))
    return (lanes(array, row, part, width), _loading(lanes)) if array.layout == "C" else None


@intrinsic
def fetch_row(typing: Any, array: Any, row: Any, part: Any, width: Any) -> Any:
    """Start fetching what `load_row` would return."""
    lanes = Vector(array.dtype, ROW_STEP * len(width))

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = builder.bitcast(
            _pointers(context, builder, signature, args, lanes)[0], ir.IntType(8).as_pointer()
        )
        for at in range(0, lanes.count * lanes.dtype.bitwidth // 8, CACHE_LINE):
            emit_prefetch(builder, builder.gep(first, [ir.IntType(64)(at)]))

    return types.void(array, row, part, width), build


@intrinsic
def store(typing: Any, array: Any, row: Any, part: Any, value: Any) -> Any:
    """Overwrite what `load` or `load_row` would return."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        for k, pointer in enumerate(_pointers(context, builder, signature, args, value)):
            builder.store(builder.extract_value(args[3], k), pointer, align=4)

    fits = array.layout == "C" and array.dtype == value.dtype
    return (types.void(array, row, part, value), build) if fits else None


@intrinsic
def splat(typing: Any, value: Any, like: Any) -> Any:
    """Return `value` in every lane: of a panel of the array `like`, or of lanes like those."""
    lanes = like if isinstance(like, Vector) else Vector(like.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        scalar = context.cast(builder, args[0], value, lanes.dtype)
        int32 = ir.IntType(32)
        kind = context.get_value_type(lanes)
        first = builder.insert_element(kind.element(ir.Undefined), scalar, int32(0))
        return cgutils.pack_array(
            builder,
            [builder.shuffle_vector(first, first, ir.VectorType(int32, lanes.step)(None))] * kind.count,
        )

    return lanes(value, like), build


@intrinsic
def reaches(typing: Any, panel: Any, bar: Any) -> Any:
    """Say whether any lane of a panel is at least its lane of `bar`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        found = builder.fcmp_ordered(">=", *(builder.extract_value(lanes, 0) for lanes in args))
        return builder.icmp_unsigned("!=", builder.bitcast(found, ir.IntType(LANES)), ir.IntType(LANES)(0))

    return types.boolean(panel, bar), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    """Return the sum of the lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        folded = functools.reduce(
            functools.partial(builder.fadd, flags=["contract"]), cgutils.unpack_tuple(builder, args[0])
        )
        scalar, name = folded.type.element, f"llvm.vector.reduce.fadd.v{value.step}f{value.dtype.bitwidth}"
        reduce = cgutils.get_or_insert_function(
            builder.module, ir.FunctionType(scalar, [scalar, folded.type]), name
        )
        return builder.call(reduce, [scalar(-0.0), folded], fastmath=["reassoc"])

    return value.dtype(value), build


def _define(python_operator: Callable[[Any, Any], Any], instruction: str) -> None:
    @intrinsic
    def apply(typing: Any, a: Any, b: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            pairs = zip(*(cgutils.unpack_tuple(builder, lanes) for lanes in args), strict=True)
            return cgutils.pack_array(
                builder, [getattr(builder, instruction)(*pair, flags=["contract"]) for pair in pairs]
            )

        return a(a, b), build

    def choose(a, b):  # type: ignore[no-untyped-def]  # Numba compares it with the lambda's signature
        return (lambda a, b: apply(a, b)) if isinstance(a, Vector) and a == b else None

    overload(python_operator)(choose)


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")
