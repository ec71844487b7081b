"""Numba settings and primitives that make the forest's kernels quick to compile and to run."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.cpython.unsafe import numbers

from secondguess.runtime.kernels import inner, kernel

# Inlined, and without reference counts, whose atomic updates would cost more than a small node.
inner_kernel = inner(forceinline=True, _nrt=False)
# Called from Python. It cannot allocate: every array comes from the caller.
outer_kernel = kernel(_nrt=False)
# In a kernel, int() leaves a narrow or unsigned number as it is. This is the type of any other int.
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
def take_flags(_: Any, flags: Any, first: Any) -> Any:
    """Clear 64 one-byte flags, and give them as the bits of a word: a few vector instructions."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector = ir.VectorType(ir.IntType(8), 64)
        place = builder.bitcast(builder.gep(arguments[0], [arguments[1]]), vector.as_pointer())
        are_set = builder.icmp_unsigned("!=", builder.load(place, align=1), vector(None))
        builder.store(vector(None), place, align=1)
        return builder.bitcast(are_set, ir.IntType(64))

    return types.int64(flags, types.int64), generate
