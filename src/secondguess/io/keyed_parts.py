"""Groups and times for rows that come in parts, in terms that hold from part to part."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.parts import Part
from secondguess.runtime.arrays import Indices
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import (
    SplitKeys,
    check_key_length,
    declined_options,
    is_among,
    is_given,
    is_name,
    read_split_keys,
)
from secondguess.table.table import Table


class KeyedParts:
    """The parts, with their groups and times. Once they are read, ``keys`` names the columns."""

    def __init__(
        self, parts: Iterable[Part], groups: Any, time: Any, gap: Any, drop: Sequence[Any]
    ) -> None:
        self._parts, self._groups, self._time, self._gap = parts, groups, time, gap
        self._drop, self._of_groups, self._of_time = drop, SplitKeys(), SplitKeys()

    @property
    def keys(self) -> SplitKeys:
        declined = declined_options(self._groups, self._time)
        return replace(self._of_time.joined(self._of_groups), declined=declined)

    def __iter__(self) -> Iterator[Part]:
        parts = iter(self._parts)
        for field, key in [("times", self._time), ("groups", self._groups)]:
            if is_name(key):
                parts = map(partial(self._from_column, field, key), parts)
            elif is_given(key):
                parts = self._from_values(field, key, parts)
        return parts

    def _from_column(self, field: str, key: Any, part: Part) -> Part:
        frame = as_pandas(part.X)
        names = frame.columns[find_columns([key], list(frame))]
        values = self._read(field, column := encode(frame[names]), key)
        if field == "groups":
            return part._replace(X=frame.drop(columns=names), groups=_hashes(column))
        X = frame.drop(columns=names) if is_among(key, self._drop) else frame
        return part._replace(X=X, times=values)

    def _from_values(self, field: str, key: Any, parts: Iterator[Part]) -> Iterator[Part]:
        option, is_order = field.replace("times", "time"), field == "times" and key is True
        if not is_order:
            check_key_length(key, np.size(key), option)
        start, given = 0, self._read(field, encode(np.zeros((np.size(key), 1))), key)
        for part in parts:
            rows = np.arange(start, start := start + len(part.X))
            values = rows.astype(np.float64) if is_order else given.take(rows, mode="clip")
            yield part._replace(times=values) if field == "times" else part._replace(groups=values)
        if not is_order:
            check_key_length(given, start, option)

    def _read(self, field: str, table: Table, key: Any) -> Any:
        if field == "groups":
            self._of_groups = read_split_keys(table, key, None)
            return self._of_groups.groups
        self._of_time = read_split_keys(table, None, key, self._gap)
        return self._of_time.times


def _hashes(key: Table) -> Indices:
    """Of each value's spelling, since one part may read as numbers what another reads as text."""
    column = key.schema[0]
    cells, places = np.unique(key.cells[:, 0], return_inverse=True)
    labels = [column.spell(x) if column.is_nominal or np.isnan(x) else f"{x:.17g}" for x in cells]
    return (pd.util.hash_array(np.array(labels, object)) >> 1).astype(np.intp)[places]
