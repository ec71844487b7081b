"""Exact search for the nearest rows, and their votes.

Training rows are taken a block at a time and turned into float32 columns, so that a query meets a
whole block in vector instructions. That rough distance only screens: a row that it cannot rule out
is measured again in float64, in column order, and only that figure decides.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.kernels import inner, kernel

Singles = NDArray[np.float32]

_BLOCK = 256
_ROUNDING = float(np.finfo(np.float32).eps)


class Memory(NamedTuple):
    """The training rows, with numbers scaled to [0, 1]."""

    cells: Floats
    is_nominal: Mask
    y: Codes
    weights: Floats


class Nearest(NamedTuple):
    """For each query: its k nearest rows and their squared distances, nearest and earliest first.

    ``tied`` holds, by class, the weight of the further rows that are exactly as far as the k-th.
    """

    rows: Indices
    squares: Floats
    tied: Floats


def find_nearest(memory: Memory, queries: Floats, k: int, n_classes: int) -> Nearest:
    nearest = Nearest(
        np.zeros((len(queries), k), dtype=np.intp),
        np.full((len(queries), k), np.inf),
        np.zeros((len(queries), n_classes)),
    )
    block = np.zeros((queries.shape[1], _BLOCK), dtype=np.float32)
    _search(memory, queries, nearest, block, np.empty(_BLOCK, dtype=np.float32))
    return nearest


@kernel
def _search(
    memory: Memory, queries: Floats, nearest: Nearest, block: Singles, rough: Singles
) -> None:
    cells, is_nominal, y, weights = memory
    rows, squares, tied = nearest
    n_columns, last = cells.shape[1], rows.shape[1] - 1
    for start in range(0, len(cells), _BLOCK):
        size = min(_BLOCK, len(cells) - start)
        for place in range(size):
            for column in range(n_columns):
                block[column, place] = cells[start + place, column]
        for query in range(len(queries)):
            bound = _rough_bound(squares[query, last], n_columns)
            if not _screen(block, is_nominal, queries, query, bound, rough):
                continue
            for place in range(size):
                if rough[place] > bound:
                    continue
                row = start + place
                square = 0.0
                for column in range(n_columns):
                    a, b = queries[query, column], cells[row, column]
                    square += (1.0 if a != b else 0.0) if is_nominal[column] else _square(a, b)
                if square < squares[query, last]:
                    # The row takes its place in order, and the one pushed out may still be a tie.
                    out_row, out_square, rank = rows[query, last], squares[query, last], last
                    while rank > 0 and squares[query, rank - 1] > square:
                        rows[query, rank] = rows[query, rank - 1]
                        squares[query, rank] = squares[query, rank - 1]
                        rank -= 1
                    rows[query, rank], squares[query, rank] = row, square
                    row, square = out_row, out_square
                    if square > squares[query, last]:
                        bound = _rough_bound(squares[query, last], n_columns)
                        for label in range(tied.shape[1]):
                            tied[query, label] = 0.0
                if square == squares[query, last]:
                    tied[query, y[row]] += weights[row]


@inner
def _square(a: float, b: float) -> float:
    """The squared difference of two scaled numbers. A missing one is as far away as possible."""
    if math.isnan(a) and math.isnan(b):
        return 1.0
    if math.isnan(a):
        difference = b if b > 0.5 else 1.0 - b
    elif math.isnan(b):
        difference = a if a > 0.5 else 1.0 - a
    else:
        difference = a - b
    return difference * difference


@inner
def _rough_bound(square: float, n_columns: int) -> np.float32:
    """The most that float32 can make of a squared distance, from rounding cells and sums."""
    root = math.sqrt(square) * (1 + (n_columns + 8) * _ROUNDING)
    root += 2 * _ROUNDING * math.sqrt(n_columns)
    return np.float32(root * root)


@inner
def _screen(
    block: Singles, is_nominal: Mask, queries: Floats, query: int, bound: np.float32, rough: Singles
) -> bool:
    """Fill ``rough`` with one query's squared distances, and say if any is within the bound."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for place in range(_BLOCK):
        rough[place] = zero
    for column in range(len(block)):
        a = np.float32(queries[query, column])
        if is_nominal[column]:
            for place in range(_BLOCK):
                rough[place] += one if block[column, place] != a else zero
        elif math.isnan(a):
            for place in range(_BLOCK):
                b = block[column, place]
                difference = abs(b - half) + half if b == b else one
                rough[place] += difference * difference
        else:
            farthest = abs(a - half) + half
            for place in range(_BLOCK):
                b = block[column, place]
                difference = a - b if b == b else farthest
                rough[place] += difference * difference
    found = False
    for place in range(_BLOCK):
        found |= rough[place] <= bound
    return found
