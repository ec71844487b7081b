"""Groups and times for rows that come in parts, in terms that hold from part to part."""

from collections.abc import Iterable, Iterator, Sequence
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
    is_among,
    is_name,
    read_split_keys,
)
from secondguess.table.table import Table


class KeyedParts:
    """The parts, with their groups or times. Once they are read, ``keys`` names the columns."""

    def __init__(self, parts: Iterable[Part], groups: Any, time: Any, drop: Sequence[Any]) -> None:
        self._parts, self._drop, self.keys = parts, drop, SplitKeys()
        self._option, self._key = ("time", time) if groups is None else ("groups", groups)

    def __iter__(self) -> Iterator[Part]:
        option, key = self._option, self._key
        if key is None or key is False:
            yield from self._parts
        elif is_name(key):
            yield from map(self._from_column, self._parts)
        else:
            yield from self._from_values(option, key)

    def _from_column(self, part: Part) -> Part:
        frame = as_pandas(part.X)
        names = frame.columns[find_columns([self._key], list(frame))]
        key = encode(frame[names])
        self.keys = self._read(key, self._key)
        if self.keys.groups is not None:
            return part._replace(X=frame.drop(columns=names), groups=_hashes(key))
        X = frame.drop(columns=names) if is_among(self._key, self._drop) else frame
        return part._replace(X=X, times=self.keys.times)

    def _from_values(self, option: str, key: Any) -> Iterator[Part]:
        if key is not True or option == "groups":
            check_key_length(key, np.size(key), option)
            self.keys = self._read(encode(np.zeros((len(key), 1))), key)
        start, given = 0, self.keys.times if self.keys.groups is None else self.keys.groups
        for part in self._parts:
            rows = np.arange(start, start := start + len(part.X))
            values: Any = (
                rows.astype(np.float64) if given is None else given.take(rows, mode="clip")
            )
            yield (
                part._replace(groups=values) if option == "groups" else part._replace(times=values)
            )
        if given is not None:
            check_key_length(given, start, option)

    def _read(self, table: Table, key: Any) -> SplitKeys:
        groups, time = (key, None) if self._option == "groups" else (None, key)
        return read_split_keys(table, groups, time)


def _hashes(key: Table) -> Indices:
    """Of each value's spelling, since one part may read as numbers what another reads as text."""
    column = key.schema[0]
    cells, places = np.unique(key.cells[:, 0], return_inverse=True)
    labels = [column.spell(x) if column.is_nominal or np.isnan(x) else f"{x:.17g}" for x in cells]
    return (pd.util.hash_array(np.array(labels, object)) >> 1).astype(np.intp)[places]
