"""Machine words for kernels: unaligned reads, prefetching and bit mixing."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from sparsemc.kernels.compiler import inlined, intrinsic


def _address(context: Any, builder: Any, signature: Any, args: Any, bits: int) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.uintp)
    return builder.bitcast(builder.gep(data, [index]), ir.IntType(bits).as_pointer())


@intrinsic
def read_word(typing: Any, text: Any, start: Any) -> Any:
    """Return the eight bytes from `start` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, 64), align=1)

    return types.uint64(text, start), build


@intrinsic
def write_word(typing: Any, text: Any, start: Any, word: Any) -> Any:
    """Overwrite the eight bytes from `start` on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(context, builder, signature, args, 64), align=1)

    return types.void(text, start, types.uint64), build


def emit_prefetch(builder: Any, address: Any) -> None:
    byte_pointer, int32 = ir.IntType(8).as_pointer(), ir.IntType(32)
    kind = ir.FunctionType(ir.VoidType(), [byte_pointer, int32, int32, int32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [builder.bitcast(address, byte_pointer), int32(0), int32(3), int32(1)])


@intrinsic
def prefetch(typing: Any, array: Any, flat_index: Any) -> Any:
    """Start fetching an element. An address out of bounds is harmless."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        emit_prefetch(builder, _address(context, builder, signature, args, 8))

    return types.void(array, flat_index), build


@inlined
def mix(word: np.uint64) -> np.uint64:
    """Scramble 64 bits one to one, with SplitMix64's finaliser. Hold-outs depend on these bits."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))
