"""Checks on a model's new rows: changes too gross to miss, and rows that it was trained on."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from secondguess.core.estimators.profile import ColumnSummary, Hashes, Profile
from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted, listing, notice
from secondguess.table.preparing.planning import name_words
from secondguess.table.preparing.steps import GroupRare
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.temporal import DAY

_CALENDAR = re.compile(r"\b(year|yr|epoch|timestamp|period|week|batch)\b")
_FIFTY_YEARS = 50 * 365 * DAY
# A counter goes on from where it was: within this many times its earlier range.
_FARTHEST_STEP = 20
_QUANTILES = [0.1, 0.3, 0.5, 0.7, 0.9]
# Prices and populations drift by less than this factor, and few units are closer.
_LEAST_FACTOR = 1.5


def moves_on(column: Column, old: Floats, new: Floats) -> bool:
    """Whether a date or a counter has only gone on. Cells are present, and in the rows' order."""
    if len(old) < 2 or not len(new) or new.max() <= old.max():
        return False
    if column.kind == "date":
        is_earlier = np.quantile(new, 0.05) < old.min()
        return not is_earlier and np.median(new) < old.max() + _FIFTY_YEARS
    span, step = np.ptp(old), new.min() - old.max()
    if step > _FARTHEST_STEP * span:
        return False
    are_whole = (old % 1 == 0).all() and (new % 1 == 0).all()
    steps = np.diff(old)
    is_sorted = max((steps >= 0).mean(), (steps <= 0).mean()) > 0.999 and len(old) >= 20
    # A table may be sorted by anything, but only a counter fills its range evenly.
    even = np.linspace(old.min(), old.max(), len(old))
    is_even = np.abs(np.sort(old) - even).mean() < 0.05 * span
    is_distinct = len(np.unique(old)) > 0.99 * len(old)
    is_named = _CALENDAR.search(name_words(column.name)) is not None
    is_counter = is_even and (is_sorted or (is_distinct and are_whole))
    is_later = np.quantile(new, 0.01) >= np.quantile(old, 0.99)
    return bool(is_later and (is_counter or (is_named and are_whole)))


def unit_factor(old: Floats, new: Floats) -> float | None:
    """What the old numbers were multiplied by, if that gives the new ones. It may be negative."""
    old, new = old[old != 0], new[new != 0]
    if min(len(old), len(new)) < len(_QUANTILES):
        return None
    before, after = (np.quantile(np.abs(x), _QUANTILES) for x in (old, new))
    ratios = np.log(after / before)
    typical = float(np.median(ratios))
    was, now = np.sign(old).mean(), np.sign(new).mean()
    sign = -1 if abs(was) > 0.3 and abs(was + now) < abs(was) / 2 else 1
    is_scaled = abs(typical) > np.log(_LEAST_FACTOR)
    if not is_scaled:
        return -1.0 if sign < 0 else None
    if np.abs(ratios - typical).mean() > 0.1 * abs(typical):
        return None
    return sign * round_factor(np.exp(typical))


def round_factor(factor: float) -> float:
    """The power of ten that it is near, or else two figures."""
    power = round(np.log10(factor))
    is_decimal = power != 0 and abs(np.log(factor / 10.0**power)) < np.log(_LEAST_FACTOR)
    return 10.0**power if is_decimal else float(f"{factor:.2g}")


def factor_text(factor: float) -> str:
    """To follow "the values are"."""
    if factor == -1:
        return "of the opposite sign"
    size = abs(factor)
    text = (
        f"about {size:,g} times as large"
        if size > 1
        else f"about 1/{float(f'{1 / size:.2g}'):,g} as large"
    )
    return text + ", and of the opposite sign" * (factor < 0)


_ROWS_KEPT = 1000
# In fewer rows, only a value far out of range is a surprise.
_MANY_ROWS = 20
_GROSS_SHARE = 0.25
# A value is far out of range if it is this many times that range beyond it.
_FAR = 3
_MOST_NOTICES = 5
# Rounding to single precision is no change.
_SINGLE = float(np.finfo(np.float32).eps)


@dataclass
class GrossChanges:
    """Looks at evenly spaced rows, so that its time and memory do not grow with the file."""

    model: TableModel
    n_rows: int = 0
    stride: int = 1
    # For each row that is kept, a cell for each of the profile's summaries.
    cells: list[Floats] = field(default_factory=list)

    def add(self, table: Table) -> None:
        if (profile := self.model.profile_) is None or not len(table):
            return
        start, self.n_rows = self.n_rows, self.n_rows + len(table)
        while self.n_rows > 2 * _ROWS_KEPT * self.stride:
            self.cells = [np.concatenate(self.cells)[::2]] if self.cells else []
            self.stride *= 2
        few = table.take(np.s_[-start % self.stride :: self.stride])
        if len(few):
            self.cells.append(np.array([profile.values(few, x)[1] for x in profile.summaries]).T)

    def merge(self, n_rows: int, stride: int, cells: list[Floats]) -> None:
        """With the fields of one that looked at the rows that come next."""
        self.n_rows += n_rows
        while self.stride < stride or self.n_rows > 2 * _ROWS_KEPT * self.stride:
            self.cells = [np.concatenate(self.cells)[::2]] if self.cells else []
            self.stride *= 2
        self.cells += [np.concatenate(cells)[:: self.stride // stride]] if cells else []

    def tell(self) -> None:
        if (profile := self.model.profile_) is None or not self.cells:
            return
        pairs = zip(profile.summaries, np.concatenate(self.cells).T, strict=True)
        found = [
            f"Warning: {summary.column.name!r} is not as in training: {text}."
            for summary, cells in pairs
            if summary.column.name != self.model.signature_.time_column
            and (text := _of_missing(summary, cells) or _of_numbers(profile, summary, cells))
        ]
        for text in found[:_MOST_NOTICES]:
            notice(text)
        if found:
            n_more = len(found) - _MOST_NOTICES
            more = f"That goes for {counted(n_more, 'more column')} too. " * (n_more > 0)
            notice(f"{more}Run monitor to see how much this matters to the model.")


def _of_missing(summary: ColumnSummary, cells: Floats) -> str:
    if len(cells) < _MANY_ROWS:
        return ""
    was, now = summary.missing_share, np.isnan(cells).mean()
    least = max(_GROSS_SHARE, 4 * np.sqrt(was * (1 - was) / len(cells)))
    # ``UnseenValues`` tells of a column that is wholly empty.
    if now - was < least or now == 1:
        return ""
    return f"{now:.0%} of its values are missing, against {was:.0%}"


def _of_numbers(profile: Profile, summary: ColumnSummary, cells: Floats) -> str:
    column = summary.column
    if column.is_nominal or not summary.low < summary.high:
        return ""
    new = cells[~np.isnan(cells)]
    reach = _FAR * (summary.high - summary.low)
    far = (new < summary.low - reach) | (new > summary.high + reach)
    # A long tail can throw out one such value, but not several.
    n_far = np.count_nonzero(far)
    is_far = n_far > 0 and n_far >= min(_GROSS_SHARE * len(new), max(5, 0.02 * len(new)))
    if not is_far and len(new) < _MANY_ROWS:
        return ""
    old = profile.values(profile.sample, summary)[1]
    if not len(old := old[~np.isnan(old)]):
        return ""
    low, high = np.quantile(old, 0.005, method="lower"), np.quantile(old, 0.995, method="higher")
    unusual = (new < low - _SINGLE * abs(low)) | (new > high + _SINGLE * abs(high))
    # The range of a few training rows leaves more out.
    is_gross = unusual.mean() >= _GROSS_SHARE + 4 / len(old) and unusual.sum() >= _MANY_ROWS / 2
    if not (is_far or is_gross) or moves_on(column, old, new):
        return ""
    if column.kind == "numeric" and (factor := unit_factor(old, new)):
        return f"its values are {factor_text(factor)}"
    span = f"{column.spell(low)} to {column.spell(high)}"
    example = column.spell(np.quantile(new[far if is_far else unusual], 0.5, method="lower"))
    return f"{unusual.mean():.0%} of its values, such as {example}, are outside the usual {span}"


_EXAMPLES_SHOWN = 3
_UNSEEN = "that training did not have"


@dataclass
class UnseenValues:
    """Counts, by column, the cells whose value training did not have, and notes empty columns."""

    model: TableModel
    counts: Counter[str] = field(default_factory=Counter)
    examples: dict[str, list[Any]] = field(default_factory=dict)
    n_rows: int = 0
    filled: set[str] = field(default_factory=set)

    def add(self, table: Table) -> None:
        self.n_rows += len(table)
        has_values = np.flatnonzero(~np.isnan(table.cells).all(axis=0))
        names = self.model.schema_.names
        self.filled.update(names[position] for position in has_values.tolist())
        if table.schema is self.model.schema_:
            return
        for position, known in enumerate(self.model.schema_):
            values, n_known = table.schema[position].values, len(known.values)
            # Identifiers and free text have no known values, and are new as a rule.
            if not 0 < n_known < len(values):
                continue
            codes = table.codes(position)
            if len(unseen := codes[codes >= n_known]):
                self.counts[known.name] += len(unseen)
                new = [values[code] for code in np.unique(unseen)[:_EXAMPLES_SHOWN]]
                earlier = self.examples.get(known.name, [])
                self.examples[known.name] = list(dict.fromkeys(earlier + new))[:_EXAMPLES_SHOWN]

    @property
    def found(self) -> tuple[Any, ...]:
        """For another to ``merge``."""
        return self.counts, self.examples, self.n_rows, self.filled

    def merge(
        self, counts: Counter[str], examples: dict[str, list[Any]], n_rows: int, filled: set[str]
    ) -> None:
        self.counts, self.examples = self.counts + counts, examples | self.examples
        self.n_rows, self.filled = self.n_rows + n_rows, self.filled | filled

    def tell(self) -> None:
        empty = [name for name in self.model._needed_columns().names if name not in self.filled]
        if empty and self.n_rows >= _MANY_ROWS:
            notice(f"No row has a value for {listing(empty)}, which the model takes.")
        profile, steps = self.model.profile_, self.model._column_steps()
        names = self.model.schema_.names
        for name, count in self.counts.items():
            at = names.index(name)
            usual = profile.rare_share(at, self.model.schema_[at]) if profile else 0.0
            # The model does not know the rare values of training, so only a surplus is news.
            has_rare = usual > 0 or isinstance(steps[at], GroupRare)
            if not has_rare or count / self.n_rows > usual + _GROSS_SHARE:
                kind = "that was rare or absent in training" if has_rare else _UNSEEN
                notice(
                    f"{name!r} has a value {kind} in {counted(count, 'row')}, "
                    f"such as {listing(self.examples[name])}."
                )


# A smaller overlap changes no score by much.
MIN_OVERLAP = 0.05


@dataclass
class TrainedRows:
    """Looks for the rows that a model was trained on. A member or a fold cannot tell."""

    model: TableModel
    # For each batch, and each of the model's fingerprints.
    hashes: list[list[Hashes]] = field(default_factory=list)

    def add(self, table: Table) -> None:
        self.hashes.append(self.model._row_hashes(table))

    @property
    def overlap(self) -> float | None:
        """About what part of the rows added were trained on. None if the model cannot tell."""
        pairs = zip(self.model._fingerprints, zip(*self.hashes, strict=True), strict=False)
        shares = [fingerprint.overlap(np.concatenate(hashes)) for fingerprint, hashes in pairs]
        return min(sum(shares), 1.0) if shares else None

    @property
    def share(self) -> float:
        """The overlap, or 0 if it is too small to matter."""
        share = self.overlap or 0.0
        return share if share >= MIN_OVERLAP else 0.0


def trained_share(model: TableModel, table: Table) -> float:
    """About what part of a table from ``model._encode`` the model was trained on."""
    rows = TrainedRows(model)
    rows.add(table)
    return rows.share
