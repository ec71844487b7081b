"""NumPy's functions, for tensors. An argument that is an array takes the tensors' type."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from secondguess.storage.onnx.tensor import Tensor, apply, apply_for_all, as_tensor

isnan, exp, log = partial(apply, "IsNaN"), partial(apply, "Exp"), partial(apply, "Log")
sqrt, floor = partial(apply, "Sqrt"), partial(apply, "Floor")
rint = partial(apply, "Round")  # Halves go to the even neighbour.


def softmax(x: Tensor) -> Tensor:
    """Over the last axis."""
    return apply("Softmax", x, axis=-1)


def softmax_keeping_ties(x: Tensor) -> Tensor:
    """Of a matrix. ONNX Runtime's exponentials of equal scores can differ in the last bit."""
    if x.shape[1] <= 2:  # They can tie only at the maximum, whose exponential is exactly 1.
        return softmax(x)
    first_equal = x[:, :, None].equals(x[:, None]).astype(np.int32).argmax(2)
    return take_along_axis(softmax(x), first_equal, axis=1)


def logsumexp(x: Tensor, axis: int) -> Tensor:
    return apply("ReduceLogSumExp", x, [axis], keepdims=0)


def rounded(x: Tensor, decimals: int) -> Tensor:
    return rint(x * 10.0**decimals) / 10.0**decimals


def sum_in_order(x: Tensor, axis: int) -> Tensor:
    """Rounded as a loop would round it, so that the sums which tie in Python tie here."""
    return apply("CumSum", x, axis).take(-1, axis)


def put_along_axis(x: Tensor, positions: Tensor, values: Tensor, axis: int) -> Tensor:
    return apply("ScatterElements", x, positions, values, axis=axis)


def normalized(x: Tensor) -> Tensor:
    """Divided by its sum over the last axis."""
    return x / x.sum(-1, keepdims=True)


def maximum(x: Any, y: Any) -> Tensor:
    """Runtimes differ on NaN, here and in ``minimum`` and ``clip``, so replace it first."""
    return apply("Max", *_alike([x, y]))


def minimum(x: Any, y: Any) -> Tensor:
    return apply("Min", *_alike([x, y]))


def clip(x: Tensor, low: float, high: float) -> Tensor:
    return apply("Clip", *_alike([x, low, high]))


def softly_clipped(x: Tensor, bound: float) -> Tensor:
    """Nearly ``x`` if it is small, and never beyond the bound. Its square must not overflow."""
    relative = x / bound
    return x / sqrt(relative * relative + 1)


def where(condition: Any, if_true: Any, if_false: Any) -> Tensor:
    """For numbers: ONNX Runtime does not choose between booleans."""
    if isinstance(condition, np.ndarray) and np.shape(if_true) == np.shape(if_false):
        if condition.all():
            return if_true
        if not condition.any():
            return if_false
    return apply("Where", condition, *_alike([if_true, if_false]))


def fill_missing(x: Tensor, fills: Any) -> Tensor:
    return where(isnan(x), fills, x)


def concatenate(parts: Sequence[Tensor], axis: int = 1) -> Tensor:
    kept = [part for part in parts if part.shape[axis]] or parts[:1]
    return kept[0] if len(kept) == 1 else apply("Concat", *kept, axis=axis)


def stack(parts: Sequence[Tensor]) -> Tensor:
    """Of shape (rows, parts, outputs), from parts of shape (rows, outputs)."""
    return concatenate(parts).reshape_rows(len(parts), parts[0].shape[1])


def take(table: Any, positions: Tensor) -> Tensor:
    """``table[positions]``. Negative positions count from the end."""
    return as_tensor(table).take(positions.astype(np.int64), axis=0)


def take_along_axis(x: Tensor, positions: Tensor, axis: int) -> Tensor:
    return apply("GatherElements", x, positions.astype(np.int64), axis=axis)


def look_up(tables: Sequence[np.ndarray], codes: Tensor) -> Tensor:
    """Each column of the codes in its own table, where -1 finds the last entry.

    Tables of shape (entries, ...) give the shape (rows, tables, ...).
    """
    starts = np.cumsum([1, *map(len, tables[:-1])])
    return take(np.concatenate([np.roll(table, 1, axis=0) for table in tables]), codes + starts)


def top_k(x: Tensor, k: int, largest: bool = True) -> list[Tensor]:
    """The values and their positions on the last axis, in order, and the first on ties."""
    return apply_for_all("TopK", [x, [k]], 2, axis=-1, largest=int(largest))


def one_hot(codes: Tensor, n_values: int) -> Tensor:
    """With one more axis. A code of -1 gives zeros."""
    return apply("Unsqueeze", codes, [-1]).equals(np.arange(n_values)).astype(np.float64)


def spread_columns(x: Tensor, positions: Any, width: int) -> Tensor:
    """Zeros of shape (rows, width), with the columns of ``x`` at these positions."""
    if np.array_equal(positions, np.arange(width)):
        return x
    sources = np.full(width, x.shape[1])
    sources[positions] = np.arange(x.shape[1])
    return apply("Pad", x, [0, 0, 0, 1])[:, sources]


def _alike(operands: list[Any]) -> list[Tensor]:
    dtype = next((x.dtype for x in operands if isinstance(x, Tensor)), None)
    return [as_tensor(x, dtype) for x in operands]
