"""The array types that pass between modules. Numba compiles a kernel once for each."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Codes: TypeAlias = NDArray[np.int32]
Indices: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]
# Codes for classes, and Floats for a numeric target.
Targets: TypeAlias = NDArray[Any]

# For up to this many rows, setting a job up costs more than doing it.
FEW_ROWS = 32


def within(positions: np.ndarray, start: float | np.ndarray, stop: float | np.ndarray) -> bool:
    """Whether these are whole numbers from ``start`` to below ``stop``, and so safe as indices."""
    return positions.dtype.kind in "iu" and bool(((positions >= start) & (positions < stop)).all())


def for_kernels(numbers: Any) -> Floats:
    """As writable, C-ordered float64, since any other type would compile a kernel again."""
    array = np.asarray(numbers, np.float64, order="C")
    return array if array.flags.writeable else array.copy()


def softmax(scores: Floats) -> Floats:
    """Of each row, as SciPy's is. For a few rows, its checks take longer than the arithmetic."""
    shares = np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / shares.sum(axis=1, keepdims=True)


def batch_slices(n_rows: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, n_rows, size)]
