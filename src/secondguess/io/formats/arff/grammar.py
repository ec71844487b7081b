"""Splitting ARFF rows of every form: dense or sparse, weighted or not, however separated."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.arff.tokens import Line
from secondguess.io.formats.arff.values import java_number
from secondguess.runtime.errors import DataError, counted


class Rows(NamedTuple):
    columns: list[pa.Array]  # tokens, null where a sparse row leaves one out
    weights: list[float]
    lines: list[int]


def split_rows(lines: Iterable[Line], width: int, file: str) -> Rows:
    cells: list[str] = []
    columns: list[int] = []
    counts, weights, numbers = [], [], []
    for number, tokens, _ in lines:
        place = f"{file}, line {number}"
        weights.append(_pop_weight(tokens, place))
        if tokens[0] == "{":
            columns += _sparse_indices(tokens, width, place)
            tokens = tokens[2:-1:2]
        elif len(tokens) == width:
            columns += range(width)
        else:
            raise DataError(
                f"{place} has {counted(len(tokens), 'value')}, but the header declares "
                f"{counted(width, 'attribute')}. Write ? for a missing value, "
                "and quote values with spaces."
            )
        if "{" in tokens or "}" in tokens:
            raise DataError(f"{place} has a brace in place of a value. Quote it, or remove it.")
        cells += tokens
        counts.append(len(tokens))
        numbers.append(number)
    sources = np.full((width, len(counts)), -1, np.int32)
    rows = np.repeat(np.arange(len(counts)), counts)
    sources[np.array(columns, np.intp), rows] = np.arange(len(cells))
    pool = pa.array(cells, pa.string())
    return Rows([pool.take(pa.array(row, mask=row < 0)) for row in sources], weights, numbers)


def _pop_weight(tokens: list[str], place: str) -> float:
    if len(tokens) < 4 or tokens[-1] != "}" or tokens[-3] != "{":
        return 1.0
    weight = java_number(tokens[-2])
    if weight is None or not math.isfinite(weight):
        raise DataError(f"{place} has the weight {shown(tokens[-2])}. Give a number, as in {{2}}.")
    del tokens[-3:]
    return weight


def _sparse_indices(tokens: list[str], width: int, place: str) -> list[int]:
    if tokens[-1] != "}" or len(tokens) % 2:
        raise DataError(f"{place} is not a whole sparse row. Write {{index value, index value}}.")
    indices = [-1]
    for token in tokens[1:-1:2]:
        index = int(token) if token.isdecimal() and len(token) < 10 else -1
        if not indices[-1] < index < width:
            raise DataError(
                f"{place} has the index {shown(token)}. "
                f"A sparse row's indices must increase, from 0 to at most {width - 1}."
            )
        indices.append(index)
    return indices[1:]
