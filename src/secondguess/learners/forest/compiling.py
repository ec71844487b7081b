"""Numba settings and casts that keep the forest's kernels fast on nodes of a few rows."""

from typing import Any

import numpy as np
from numba.cpython.unsafe import numbers

from secondguess.runtime.kernels import kernel

# Inlined, and without reference counts, whose atomic updates would cost more than a small node.
inner_kernel = kernel(_nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True, forceinline=True)
# Called from Python. It cannot allocate: every array comes from the caller.
outer_kernel = kernel(_nrt=False)
# An unsigned index needs no test for wrapping round.
u64 = np.uint64
# In a kernel, int() leaves an unsigned number unsigned. This is the same type as any other int.
i64: Any = np.int64
# One processor instruction.
trailing_zeros: Any = numbers.trailing_zeros
