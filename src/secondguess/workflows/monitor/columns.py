"""Changes in one column, as a whole or in the parts that the model reads from it."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np
from scipy.special import chdtrc, xlogy

from secondguess.evaluation.new_rows.changes import factor_text, moves_on, unit_factor
from secondguess.report.numbers import share_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import listing
from secondguess.table.preparing.dates import SplitDate
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.workflows.monitor.rows import Rows

_CUTS = np.array([0, 0.01, 0.05, *np.linspace(0.1, 0.9, 9), 0.95, 0.99, 1])
_MOST_CATEGORIES = 40
_VALUES_SHOWN = 3


class Kind(StrEnum):
    DISTRIBUTION = "distribution"
    CATEGORIES = "new categories"
    MISSING = "missing values"
    UNIT = "unit"
    SIGN = "sign"
    RELATION = "relation"
    MOVES_ON = "moves on"


@dataclass(frozen=True)
class Change:
    """At least ``share`` of the new rows differ. ``is_reversed`` marks a flipped sign.

    If only ``parts`` of the cells changed, these are their positions in ``parts_of``.
    """

    column: str
    kind: Kind
    detail: str
    share: float
    is_reversed: bool = False
    harm: float = 0.0
    parts: tuple[int, ...] = ()


@dataclass(frozen=True)
class Evidence:
    """How many independent rows each side is worth, and the chance of a false finding."""

    n_old: float
    n_new: float
    level: float

    def differ(self, old: Floats, new: Floats) -> np.ndarray:
        """Which pairs of shares differ, by G-tests with Yates's and Bonferroni's corrections."""
        sizes = np.array([[self.n_old], [self.n_new]])
        counts = np.array([old, new]).clip(0, 1) * sizes
        expected = sizes * counts.sum(axis=0) / sizes.sum()
        counts -= np.clip(counts - expected, -0.5, 0.5)
        sides = [(counts, expected), (sizes - counts, sizes - expected)]
        terms = sum(xlogy(x.clip(0), x.clip(1e-12) / mean.clip(1e-12)) for x, mean in sides)
        return chdtrc(1, np.maximum(2 * np.sum(terms, axis=0), 0)) * len(old) < self.level


def column_change(
    column: Column, old: Floats, new: Floats, evidence: Evidence, is_time: bool = False
) -> Change | None:
    """The largest change in a column that chance does not explain."""
    was, now = np.isnan(old).mean(), np.isnan(new).mean()
    found = []
    if evidence.differ(np.array([was]), np.array([now]))[0]:
        detail = f"{share_text(now)} of values are missing, against {share_text(was)}"
        found.append(Change(column.name, Kind.MISSING, detail, float(abs(now - was))))
    if max(was, now) < 1:
        present = Evidence(evidence.n_old * (1 - was), evidence.n_new * (1 - now), evidence.level)
        old, new = old[~np.isnan(old)], new[~np.isnan(new)]
        compare = _of_categories if column.is_nominal else _of_numbers
        if change := compare(column, old, new, present):
            if is_time or (not column.is_nominal and moves_on(column, old, new)):
                change = Change(column.name, Kind.MOVES_ON, "it moves on with time", 0.0)
            found.append(replace(change, share=float(change.share * (1 - now))))
    return max(found, key=lambda change: change.share, default=None)


def _of_numbers(column: Column, old: Floats, new: Floats, evidence: Evidence) -> Change | None:
    # The distinct values give cuts too, or a column that is mostly zero would have few.
    cuts = [np.quantile(x, _CUTS, method="nearest") for x in (old, np.unique(old))]
    edges = np.unique(np.concatenate([cuts[0], cuts[1][::2]]))

    def shares(cells: Floats) -> Floats:
        """At each edge and between each two; and then up to each of those."""
        bins = np.searchsorted(edges, cells, "left") + np.searchsorted(edges, cells, "right")
        each = np.bincount(bins, minlength=2 * len(edges) + 1) / len(cells)
        return np.append(each, each.cumsum()[1:-2])

    was, now = shares(old), shares(new)
    if not (differs := evidence.differ(was, now)).any():
        return None
    share = np.abs(now - was)[differs].max()
    if column.kind == "numeric" and (factor := unit_factor(old, new)):
        kind = Kind.SIGN if factor == -1 else Kind.UNIT
        detail, share = f"the values are {factor_text(factor)}", max(share, (new != 0).mean())
        return Change(column.name, kind, detail, share, is_reversed=factor < 0)
    if not np.ptp(new):
        return Change(
            column.name, Kind.DISTRIBUTION, f"every value is {column.spell(new[0])}", share
        )
    before, after = (_usual_range(column, x) for x in (old, new))
    detail = f"most values are {after}, against {before}"
    if before == after:
        detail = "the usual range is the same, but some values are more common"
    ends = [("below", old.min(), new < old.min()), ("above", old.max(), new > old.max())]
    for side, end, beyond in ends:
        if beyond.mean() > share / 2:
            some = f"{share_text(beyond.mean())} of values are"
            factor = unit_factor(old, new[beyond]) if column.kind == "numeric" else None
            # Any values beyond the old limit are larger or smaller, so a modest factor is no unit.
            if factor and abs(np.log10(abs(factor))) >= 1:
                return Change(column.name, Kind.UNIT, f"{some} {factor_text(factor)}", share)
            detail = f"{some} {side} {column.spell(end)}, the old limit"
    return Change(column.name, Kind.DISTRIBUTION, detail, share)


def _usual_range(column: Column, cells: Floats) -> str:
    """Of the middle 80%, with numbers to a hundredth of its width."""
    ends = np.quantile(cells, [0.1, 0.9], method="nearest")
    if column.kind == "numeric" and np.ptp(ends):
        ends = ends.round(max(2 - int(np.floor(np.log10(np.ptp(ends)))), 0))
    return range_text(column, ends)


def range_text(column: Column, cells: Floats) -> str:
    """As in "3 to 7", or the one value."""
    return " to ".join(dict.fromkeys(map(column.spell, (np.nanmin(cells), np.nanmax(cells)))))


def _of_categories(column: Column, old: Floats, new: Floats, evidence: Evidence) -> Change | None:
    before, after = (np.bincount(x.astype(np.intp), None, len(column.values)) for x in (old, new))
    common = np.argsort(-before / len(old) - after / len(new), kind="stable")[:_MOST_CATEGORIES]
    # Good and Turing: unseen values are to be expected as often as values that were seen once.
    was = np.append(before[common], (before == 1).sum()) / len(old)
    now = np.append(after[common], after[before == 0].sum()) / len(new)
    differs = evidence.differ(was, now)
    unseen = (now - was)[-1] * differs[-1]
    moves = ((now - was) * differs)[:-1]
    share = max(moves.clip(0).sum(), -moves.clip(None, 0).sum(), unseen)
    if share <= 0:
        return None
    if unseen > share / 2:
        codes = np.flatnonzero((before == 0) & (after > 0))
        values = [column.values[code] for code in codes[np.argsort(-after[codes], kind="stable")]]
        detail = f"{share_text(now[-1])} of values are new: {listing(values, _VALUES_SHOWN)}"
        return Change(column.name, Kind.CATEGORIES, detail, share)
    most = np.abs(moves).argmax()
    shares = f"{share_text(now[most])} of values, against {share_text(was[most])}"
    return Change(
        column.name, Kind.DISTRIBUTION, f"{column.values[common[most]]!r} is {shares}", share
    )


_DAY = 86_400
# A shorter stretch may hold some hours more often than others.
_LEAST_DAYS = 7
_MOST_WORDS = 8
_HOURS = Column("hour", "nominal", tuple(f"{hour:02}:00" for hour in range(24)))


def part_change(old: Rows, new: Rows, feature: int, evidence: Evidence) -> Change | None:
    step, name = old.steps[old.positions[feature]], old.features.schema[feature].name
    if isinstance(step, TextFeatures) and step.words:
        return _of_words(name, step.words, parts_of(old, feature), parts_of(new, feature), evidence)
    if isinstance(step, SplitDate) and "hour" in step.parts:
        seconds = new.features.cells[:, feature]
        if np.fmax.reduce(seconds) - np.fmin.reduce(seconds) >= _LEAST_DAYS * _DAY:
            at = step.parts.index("hour")
            before, after = (parts_of(x, feature)[:, at] for x in (old, new))
            return _of_hours(name, at, before, after, evidence)
    return None


def in_own_terms(change: Change, rows: Rows, feature: int) -> Change:
    """A text is compared by its length, which has no unit and is not the value that users see."""
    is_text = isinstance(rows.steps[rows.positions[feature]], TextFeatures)
    if not is_text or change.kind in (Kind.MISSING, Kind.MOVES_ON):
        return change
    detail = f"its length in characters differs: {change.detail}"
    return replace(change, kind=Kind.DISTRIBUTION, detail=detail)


def parts_of(rows: Rows, feature: int) -> Floats:
    """What is read from a column beside its feature, in whole numbers. NaN for a missing cell."""
    position = rows.positions[feature]
    cells = rows.table.cells[:, position]
    _, *parts = rows.steps[position].apply(rows.table.schema[position], cells)
    return np.where(np.isnan(cells)[:, None], np.nan, np.column_stack([x for _, x in parts]) // 1)


def _of_words(
    name: str, words: tuple[str, ...], old: Floats, new: Floats, evidence: Evidence
) -> Change | None:
    old, new = (x[~np.isnan(x[:, 0])] for x in (old, new))
    if not len(old) or not len(new):
        return None
    was, now = old.mean(axis=0), new.mean(axis=0)
    present = Evidence(min(evidence.n_old, len(old)), min(evidence.n_new, len(new)), evidence.level)
    moves = np.abs(now - was) * present.differ(was, now)
    if not moves.any():
        return None
    most = np.argsort(-moves, kind="stable")[: min(np.count_nonzero(moves), _MOST_WORDS)].tolist()
    at = most[0]
    detail = f"{share_text(now[at])} of texts have {words[at]!r}, against {share_text(was[at])}"
    return Change(name, Kind.DISTRIBUTION, detail, float(moves[at]), parts=tuple(most))


def _of_hours(name: str, at: int, old: Floats, new: Floats, evidence: Evidence) -> Change | None:
    change = column_change(_HOURS, old, new, evidence)
    if change is None or change.kind == Kind.MISSING:
        return None
    detail = f"its times of day differ: {change.detail}"
    return Change(name, Kind.DISTRIBUTION, detail, change.share, parts=(at,))
