"""The columns that tell series apart: those that were named, and any that should have been."""

import re

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, listing
from secondguess.table.preparing.planning import is_time_name
from secondguess.workflows.forecast.clock import Clock

_SERIES_NAME = re.compile(r"(?i).*(series|shop|store|product|item|sku|region|country|\bid|_id).*")


def series_codes(keys: pd.DataFrame) -> Indices:
    """Each row's series, in the order of their keys; -1 where a key is missing."""
    if not keys.shape[1]:
        return np.zeros(len(keys), np.intp)
    codes = keys.groupby(list(keys), observed=True).ngroup()
    return codes.fillna(-1).to_numpy(np.intp)


def check_told_apart(
    others: pd.DataFrame, series: Indices, clock: Clock | None, given: list[str]
) -> None:
    """Stop if some of the ``others`` plainly tell apart series that would be taken as one."""
    if clock is None:
        found = [name for name, column in others.items() if _are_blocks(column, series)][:1]
    else:
        is_dated = ~np.isnan(clock.times)
        found = _telling_columns(others[is_dated], series[is_dated], clock.times[is_dated])
    if found:
        one = len(found) == 1
        raise DataError(
            f"The table holds several series, which {listing(found)} tell{'s' * one} apart. Give "
            f"--series {','.join([*given, *found])} to forecast each. To take them as one, "
            f"name {'it' if one else 'them'} in --drop."
        )


def _are_blocks(column: pd.Series, series: Indices) -> bool:
    """Without dates, a column that is named like a key and whose values each have many rows."""
    if series.any() or not _SERIES_NAME.fullmatch(str(column.name)) or column.dtype.kind in "fM":
        return False
    codes, values = pd.factorize(column)
    in_turn = (
        (codes[len(values) :] == codes[: -len(values) or None]).all() if len(values) else False
    )
    is_stacked = np.count_nonzero(np.diff(codes)) == len(values) - 1
    return 1 < len(values) <= len(column) / 8 and bool(is_stacked or in_turn)


def _telling_columns(others: pd.DataFrame, series: Indices, times: np.ndarray) -> list[str]:
    """The few columns within whose values the times stop repeating, and follow on."""
    ticks = np.unique(times, return_inverse=True)[1]

    def repeats(codes: Indices) -> int:
        return len(codes) - len(pd.unique(codes * len(codes) + ticks))

    at_first, found = repeats(series), list[str]()
    if not at_first:
        return found
    usable = {
        name: pd.factorize(column, use_na_sentinel=False)[0]
        for name, column in others.items()
        if not is_time_name(name) and column.nunique() <= len(column) / 2
    }
    while repeats(series) > 0.1 * at_first:
        trials = {name: pd.factorize(series * len(series) + x)[0] for name, x in usable.items()}
        ranks = {}
        for name, codes in trials.items():
            spans = pd.Series(ticks).groupby(codes).agg(["min", "max", "nunique"])
            filled = spans["nunique"].sum() / (spans["max"] - spans["min"] + 1).sum()
            # Amounts and flags may split the rows too, but by chance, and into scattered ones.
            is_number = others[name].dtype.kind in "iufb"
            by_chance = repeats(series) / (usable[name].max() + 1)
            is_key = _SERIES_NAME.fullmatch(name) or (by_chance > 10 and not repeats(codes))
            is_amount = is_number and not (is_key and (others[name].dropna() % 1 == 0).all())
            if spans["nunique"].mean() >= 3 and filled > (0.8 if is_amount else 0.05):
                ranks[name] = (repeats(codes), is_number, -filled)
        best = min(ranks, key=ranks.__getitem__, default=None)
        if best is None or ranks[best][0] >= repeats(series):
            return []
        found.append(best)
        series = trials[best]
    return found
