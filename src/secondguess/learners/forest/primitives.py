"""How the forest's kernels are compiled, and the few operations that Numba lacks."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers
from numpy.typing import NDArray

from secondguess.runtime.kernels import inner, kernel

# Inlined, and without reference counts, whose atomic updates would cost more than a small node.
inner_kernel = inner(forceinline=True, _nrt=False)
# Called from Python. It cannot allocate: every array comes from the caller.
outer_kernel = kernel(_nrt=False)
# For kernels: int() would leave a narrow or unsigned number as it is, and take longer to compile.
i64: Any = np.int64
# One processor instruction.
trailing_zeros: Any = numbers.trailing_zeros
# Kernels call such a function without its first argument, which type checkers cannot follow.
_intrinsic: Any = extending.intrinsic


@_intrinsic
def as_pointers(_: Any, record: Any) -> Any:
    """A tuple, named or not, with each C-ordered array replaced by a pointer to its first item.

    A pointer takes one index, has no length, and does not wrap negative indices round. It is one
    word where an array is seven or more, so kernels compile sooner.
    """
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in record):
        return None
    kinds = [types.CPointer(x.dtype) if isinstance(x, types.Array) else x for x in record]
    result = types.BaseTuple.from_types(kinds, getattr(record, "instance_class", None))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        fields = [builder.extract_value(arguments[0], place) for place in range(len(record))]
        for place, kind in enumerate(record):
            if isinstance(kind, types.Array):
                fields[place] = context.make_array(kind)(context, builder, fields[place]).data
        return context.make_tuple(builder, result, fields)

    return result(record), generate


@_intrinsic
def keep_loops_plain(_: Any) -> Any:
    """Neither unroll nor vectorise the calling kernel's own loops. They are too short to gain."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.function.attributes.add("optsize")
        return context.get_dummy_value()

    return types.none(), generate


@_intrinsic
def after(_: Any, pointer: Any, first: Any) -> Any:
    """``pointer[first:]``."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.gep(arguments[0], [arguments[1]])

    return pointer(pointer, types.int64), generate


@_intrinsic
def count_ones(_: Any, bits: Any) -> Any:
    return bits(bits), lambda context, builder, signature, arguments: builder.ctpop(arguments[0])


@_intrinsic
def four_bytes(_: Any, pointer: Any, first: Any) -> Any:
    """As an unsigned number, wherever they start."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        place = builder.gep(arguments[0], [arguments[1]])
        return builder.load(builder.bitcast(place, ir.IntType(32).as_pointer()), align=1)

    return types.uint32(pointer, types.int64), generate


@inner_kernel
def uniform(state: NDArray[np.uint64]) -> float:
    """SplitMix64, as a number from 0 to below 1."""
    bits = state[0] = state[0] + np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return i64(bits >> np.uint64(11)) * 2.0**-53
