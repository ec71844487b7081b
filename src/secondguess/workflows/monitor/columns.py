"""Changes in one column, as a whole or in the parts that the model reads from it."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from secondguess.evaluation.new_rows import factor_text, moves_on, round_factor, unit_factor
from secondguess.report.numbers import share_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import listing
from secondguess.table.preparing.dates import SplitDate
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Column
from secondguess.table.temporal import DAY
from secondguess.workflows.monitor.evidence import Evidence, Shares, range_shares
from secondguess.workflows.monitor.features import Rows
from secondguess.workflows.monitor.strays import (
    MISSING,
    Strays,
    span_codes,
    stray_categories,
    stray_numbers,
    strays_in_time,
)

# Usual ranges whose ends differ by under this share of their width look the same.
_LEAST_MOVE = 0.1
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
    WORDS = "words"


class WordShift(NamedTuple):
    """The shares of the old texts and of the new that have a word."""

    word: str
    was: float
    now: float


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
    strays: Strays = field(default_factory=Strays)
    # The column that it no longer goes with.
    partner: str | None = None
    # Of texts: the words that moved most, and how much of each new row's text is out of place.
    words: tuple[WordShift, ...] = ()
    changed_parts: Floats | None = field(default=None, compare=False)
    # Words that took the place of no others, as those of a signature do.
    added: tuple[str, ...] = ()


def column_change(
    column: Column, old: Floats, new: Floats, evidence: Evidence, is_time: bool = False
) -> Change | None:
    """What chance does not explain in a column. It has the kind of its largest part."""
    was, now = np.isnan(old).mean(), np.isnan(new).mean()
    found, strays = [], Strays()
    if evidence.differ(np.array([was]), np.array([now]))[0]:
        detail = f"{share_text(now)} of values are missing, against {share_text(was)}"
        found.append(Change(column.name, Kind.MISSING, detail, float(abs(now - was))))
        strays = Strays((MISSING,) * bool(now > was))
    if max(was, now) < 1:
        changes, strays = _of_values(column, old, new, strays, evidence, is_time)
        found += changes
    if not found:
        return None
    first, *others = sorted(found, key=lambda change: -change.share)
    detail = "; ".join([first.detail, *(x.detail for x in others if x.kind != Kind.MOVES_ON)])
    if lost := [column.spell(x.low) for x in strays.deficit if not np.isnan(x.low)]:
        values = listing(lost, _VALUES_SHOWN) if column.is_nominal else " or ".join(lost)
        detail += f", in place of {values}" * (not strays.rest_differs)
    return replace(first, detail=detail, strays=strays)


def _of_values(
    column: Column, old: Floats, new: Floats, strays: Strays, evidence: Evidence, is_time: bool
) -> tuple[list[Change], Strays]:
    """Of the cells that are present. ``strays`` are those known so far, which are missing."""

    def among(strays: Strays) -> Change | None:
        is_old, is_new = strays.rest(old), strays.rest(new)
        if not is_old.any() or not is_new.any():
            return None
        compare = _of_categories if column.is_nominal else _of_numbers
        change = compare(column, old[is_old], new[is_new], evidence.of(is_old, is_new))
        return change and replace(change, share=float(change.share * is_new.mean()))

    whole, present = among(strays), [x[~np.isnan(x)] for x in (old, new)]
    if whole and (is_time or (not column.is_nominal and moves_on(column, *present))):
        spikes = () if column.is_nominal else strays_in_time(present[0], present[1], evidence)
        strays = Strays(spans := (*strays.surplus, *spikes), rest_differs=not spans)
        moving = Change(column.name, Kind.MOVES_ON, "it moves on with time", 0.0)
        return [moving, *_of_strays(column, old, new, strays)], strays
    if column.is_nominal:
        if whole or strays.surplus:
            are_new = bool(whole and whole.kind == Kind.CATEGORIES)
            strays = stray_categories(old, new, are_new, evidence)
        return [whole] if whole else [], strays
    if whole and whole.kind != Kind.DISTRIBUTION:
        return [whole], strays
    strays = stray_numbers(old, new, strays.surplus, evidence)
    if strays.surplus or strays.unit:
        whole = among(strays) if strays.rest_differs else None
    return _of_strays(column, old, new, strays) + ([whole] if whole else []), strays


def _of_strays(column: Column, old: Floats, new: Floats, strays: Strays) -> list[Change]:
    found = []
    if spans := tuple(sorted(x for x in strays.surplus if x is not MISSING)):
        was, now = ((span_codes(spans, x) >= 0).mean() for x in (old, new))
        values = " or ".join(range_text(column, np.array(span)) for span in spans)
        detail = f"{share_text(now)} of values are {values}, against {share_text(was)}"
        if not np.ptp(new):
            detail = f"every value is {values}"
        found.append(Change(column.name, Kind.DISTRIBUTION, detail, float(now - was)))
    if unit := strays.unit:
        chances = unit.chances(new) * strays.rest(new)
        share, surest = float(chances.mean()), new[chances >= 0.9 * chances.max()]
        example = column.spell(np.quantile(surest, 0.75, method="nearest"))
        factor = factor_text(round_factor(unit.factor))
        detail = f"{share_text(share)} of values are {factor}, such as {example}"
        found.append(Change(column.name, Kind.UNIT, detail, share))
    return found


def _of_numbers(column: Column, old: Floats, new: Floats, evidence: Evidence) -> Change | None:
    shares = range_shares(old, new)
    moves = (shares.now - shares.was) * evidence.differ(shares.was, shares.now)
    if not (share := np.abs(moves).max()):
        return None
    if column.kind == "numeric" and (factor := unit_factor(old, new)):
        kind = Kind.SIGN if factor == -1 else Kind.UNIT
        detail, share = f"the values are {factor_text(factor)}", max(share, (new != 0).mean())
        return Change(column.name, kind, detail, share, is_reversed=factor < 0)
    before, after = (np.quantile(x, [0.1, 0.9], method="nearest") for x in (old, new))
    ranges = [_usual_range(column, x) for x in (after, before)]
    detail = f"most values are {ranges[0]}, against {ranges[1]}"
    if ranges[0] == ranges[1] or np.abs(after - before).max() <= _LEAST_MOVE * np.ptp(before):
        detail = _share_text(column, shares, moves)
    ends = [("below", old.min(), new < old.min()), ("above", old.max(), new > old.max())]
    for side, end, beyond in ends:
        if beyond.mean() > share / 2:
            some = f"{share_text(beyond.mean())} of values are"
            detail = f"{some} {side} {column.spell(end)}, the old limit"
    if not np.ptp(new):
        detail = f"every value is {column.spell(new[0])}"
    return Change(column.name, Kind.DISTRIBUTION, detail, share)


def _usual_range(column: Column, ends: Floats) -> str:
    """With numbers to a hundredth of its width."""
    if column.kind == "numeric" and np.ptp(ends):
        ends = ends.round(max(2 - int(np.floor(np.log10(np.ptp(ends)))), 0))
    return range_text(column, ends)


def _share_text(column: Column, shares: Shares, moves: Floats) -> str:
    """Of the range whose share moved most. A single value is the better clue, so counts double."""
    at = np.abs(moves * (1 + (shares.lows == shares.highs))).argmax()
    low, high, was, now = (x[at] for x in shares)
    if low > -np.inf and high < np.inf:
        edges = np.nextafter([low, high], [-np.inf, np.inf])
        between = f"between {column.spell(edges[0])} and {column.spell(edges[1])}"
        values = column.spell(low) if low == high else between
    elif high == np.inf:
        values = f"above {column.spell(np.nextafter(low, -np.inf))}"
    else:
        edge = shares.lows[shares.lows == shares.highs]
        edge = edge[edge >= high][0]
        is_upper = now < was
        words = ["below", "at least"] if high < edge else ["at most", "above"]
        values = f"{words[int(is_upper)]} {column.spell(edge)}"
        was, now = (1 - was, 1 - now) if is_upper else (was, now)
    return f"{share_text(now)} of values are {values}, against {share_text(was)}"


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
    # A fault is named by the value that it brings, unless another lost far more.
    most = np.maximum(2 * moves, -moves).argmax()
    shares = f"{share_text(now[most])} of values, against {share_text(was[most])}"
    return Change(
        column.name, Kind.DISTRIBUTION, f"{column.values[common[most]]!r} is {shares}", share
    )


# A shorter stretch may hold some hours more often than others.
_LEAST_DAYS = 7
_MOST_WORDS = 8
_HOURS = Column("hour", "nominal", tuple(f"{hour:02}:00" for hour in range(24)))


def part_change(old: Rows, new: Rows, feature: int, evidence: Evidence) -> Change | None:
    step, name = old.steps[old.positions[feature]], old.features.schema[feature].name
    # A profile with no counts of words has these few in its outlines.
    if isinstance(step, TextFeatures) and step.words and old.positions[feature] not in old.texts:
        return _of_words(name, step.words, parts_of(old, feature), parts_of(new, feature), evidence)
    if isinstance(step, SplitDate) and "hour" in step.parts:
        seconds = new.features.cells[:, feature]
        if np.fmax.reduce(seconds) - np.fmin.reduce(seconds) >= _LEAST_DAYS * DAY:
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
