"""Which findings raise the alarm, given the labels and the changes that the user has accepted."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from secondguess.evaluation.new_rows import unit_factor
from secondguess.evaluation.scores.intervals import Estimate
from secondguess.io.datasets import as_names
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.table.schema import LabelIndex
from secondguess.workflows.monitor.columns import Change, Kind
from secondguess.workflows.monitor.comparison import RowComparison
from secondguess.workflows.monitor.strays import MISSING
from secondguess.workflows.monitor.true_scores import BASE_RATE, Check, TrueScores

# An accepted change has grown once its harm is this many times as large, and one alarm's more.
GROWTH = 2
PREDICTIONS = "predictions"
# A winter's temperatures can pass for a summer's in another unit, so up to here only labels tell.
_SEASONAL_FACTOR = 3

NextStep: TypeAlias = Literal["mend", "label", "correct"]


class Subject(NamedTuple):
    """What a finding is about. A column may have the name of a figure, such as accuracy."""

    name: str
    is_column: bool


class Finding(NamedTuple):
    """``size`` is a change's harm, or the value of a figure. A ``fault`` is its kind of change."""

    size: float
    fault: str = ""


Findings: TypeAlias = dict[Subject, Finding]


class Precedent(NamedTuple):
    """Labels have shown the score to hold under changes in these ``columns``. Those of ``period``
    were the largest, with this ``harm``.
    """

    period: str
    harm: float
    columns: frozenset[str]

    def covers(self, changes: list[Change], least: float) -> bool:
        unseen = sum(x.harm for x in changes if x.column not in self.columns)
        return unseen < least and sum(x.harm for x in changes) <= GROWTH * self.harm + least


@dataclass(frozen=True)
class Verdict:
    """``changes`` and ``checks`` raise the alarm, and the ``accepted`` subjects would have.

    The changes in the columns are ``cleared`` if the labels show that the score holds. Until
    there are labels, a ``precedent`` may stand in for them.
    """

    changes: tuple[Change, ...] = ()
    predictions_moved: bool = False
    checks: tuple[Check, ...] = ()
    accepted: tuple[Subject, ...] = ()
    is_cleared: bool = False
    next_step: NextStep | None = None
    fault: Change | None = None
    precedent: Precedent | None = None

    @property
    def alarm(self) -> bool:
        return self.next_step is not None


def findings_of(comparison: RowComparison, scores: TrueScores | None) -> Findings:
    """All that could be accepted."""
    found = {
        Subject(x.column, True): Finding(x.harm, _fault(x, comparison))
        for x in comparison.changes
        if x.kind != Kind.MOVES_ON
    }
    if comparison.predictions_moved:
        found[Subject(PREDICTIONS, False)] = Finding(comparison.movement)
    failed = (check for check in (scores.checks if scores else ()) if check.fails)
    return found | {Subject(x.metric.name, False): Finding(x.found.score) for x in failed}


def _fault(change: Change, comparison: RowComparison) -> str:
    """Its kind, if a population seldom changes so. A renamed category takes another's place."""
    schema, strays = comparison.old.features.schema, change.strays
    if schema[at := schema.names.index(change.column)].is_nominal:
        has_strays = MISSING in strays.surplus or (
            change.kind == Kind.CATEGORIES and strays.deficit
        )
    else:
        has_strays = any(not span.low < span.high for span in strays.surplus)
    if change.kind == Kind.UNIT and not strays.unit:
        cells = (rows.features.cells[:, at] for rows in (comparison.old, comparison.new))
        factor = unit_factor(*(x[~np.isnan(x)] for x in cells))
        if factor and 1 / _SEASONAL_FACTOR < factor < _SEASONAL_FACTOR and not has_strays:
            return ""
    is_fault = change.kind in (Kind.UNIT, Kind.SIGN) or change.partner or has_strays
    return str(change.kind) if is_fault else ""


def judge(
    comparison: RowComparison,
    scores: TrueScores | None,
    accepted: Findings,
    precedent: Precedent | None = None,
) -> Verdict:
    least, found = comparison.stakes.alarm, findings_of(comparison, scores)

    def is_known(subject: Subject) -> bool:
        now, known = found[subject], accepted.get(subject)
        if not known or not known.size:
            return False
        return now.size <= GROWTH * known.size + least and now.fault in ("", known.fault)

    known = [x for x in found if (x.is_column or x.name == PREDICTIONS) and is_known(x)]
    known_harm = sum(found[x].size for x in known)
    changes = [
        x for x in comparison.changes if x.kind != Kind.MOVES_ON and (x.column, True) not in known
    ]
    harm = sum(change.harm for change in changes)
    has_moved = comparison.predictions_moved and (
        not known or comparison.movement > GROWTH * known_harm + least
    )
    changes = changes if harm >= least else []
    failed = [check for check in (scores.checks if scores else ()) if check.fails]
    checks = [x for x in failed if not _is_accepted(x, accepted, known_harm >= least)]
    known += [Subject(x.metric.name, False) for x in failed if x not in checks]

    faults = [x for x in changes if found[Subject(x.column, True)].fault]
    if faults and sum(x.harm for x in faults) >= max(least, harm / 2):
        return Verdict(
            tuple(changes), has_moved, tuple(checks), tuple(known), False, "mend", faults[0]
        )
    is_cleared = bool((changes or has_moved) and scores and scores.hold)
    if is_cleared:
        changes, has_moved = [], False
    step: NextStep | None = "label" if changes or has_moved or checks else None
    if step and scores and not scores.difference and (checks or scores.need_no_more):
        step = "correct"
    elif step and precedent and not checks and sum(x.harm for x in faults) < least:
        movement = comparison.movement if has_moved else 0.0
        if precedent.covers(changes, least) and movement <= GROWTH * precedent.harm + least:
            return Verdict(accepted=tuple(known), precedent=precedent)
    return Verdict(tuple(changes), has_moved, tuple(checks), tuple(known), is_cleared, step)


def _is_accepted(check: Check, accepted: Findings, has_known_shift: bool) -> bool:
    # Other rows have another base rate. That is part of their change, if it is as predicted.
    if has_known_shift and check.of_like_rows and not check.direction_from(check.of_like_rows):
        return True
    known = accepted.get(Subject(check.metric.name, False))
    if known is None or check.promised is None:
        return False
    shift = known.size - check.promised.score
    moved = Estimate(*(x + shift for x in vars(check.promised).values()))
    return check.direction_from(moved) != check.direction


def parse_accept(
    accept: Any, columns: list[str], figures: list[str], target: str
) -> dict[Subject, float | None]:
    """From names, "NAME=SIZE" or a dict. ``figures`` are the names of scores and base rates."""
    subjects = {name: [Subject(name, False)] for name in (*figures, PREDICTIONS)}
    for group, is_rate in [("score", False), (BASE_RATE, True)]:
        subjects[group] = [Subject(x, False) for x in figures if x.startswith(BASE_RATE) == is_rate]
    subjects.setdefault(target, subjects[BASE_RATE])
    names, wanted = LabelIndex(columns), dict[Subject, float | None]()
    figure_names = LabelIndex(list(subjects))

    def named(name: str) -> list[Subject]:
        if (at := names.find(name)) >= 0:
            return [Subject(columns[at], True)]
        at = max(figure_names.find(name), figure_names.find(name.strip().replace(" ", "_", 1)))
        return list(subjects.values())[at] if at >= 0 else []

    for name, size in _pairs(accept):
        if size is None and not named(name) and "=" in name:
            name, _, size = name.rpartition("=")
        if not (found := named(name)):
            raise OptionError(
                f"--accept names {name!r}, which is no column of the model's."
                f"{suggestion(name, [*columns, *subjects])} "
                f"It also takes {listing(filter(None, subjects))}."
            )
        if size is not None and len(found) > 1:
            raise OptionError(f"Give a size for one of {listing(x.name for x in found)}.")
        wanted |= dict.fromkeys(found, None if size is None else _size(name, size))
    return wanted


def _pairs(accept: Any) -> Iterable[tuple[str, Any]]:
    if isinstance(accept, bool):
        raise OptionError("accept takes the names of the columns or the scores that have changed.")
    given = accept if isinstance(accept, Mapping) else dict.fromkeys(as_names(accept))
    return ((str(name), size) for name, size in given.items())


def _size(name: str, given: Any) -> float:
    text = str(given).strip()
    with suppress(ValueError):
        if np.isfinite(size := float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)):
            return size
    raise OptionError(f"--accept takes a size for {name!r} such as 5% or 0.05, not {given!r}.")


def largest(each: Iterable[Findings]) -> Findings:
    """Over the whole, which comes first, and its periods."""
    found: Findings = {}
    for subject, finding in (pair for findings in each for pair in findings.items()):
        earlier = found.setdefault(subject, finding)
        if subject.is_column or subject.name == PREDICTIONS:
            found[subject] = Finding(
                max(earlier.size, finding.size), earlier.fault or finding.fault
            )
    return found


def newly_accepted(
    wanted: dict[Subject, float | None], now: Findings, last: Findings, remembered: Findings
) -> Findings:
    """A bare name sets a size only once, so that a job which always gives it still sees growth.

    That size is today's. But a fault that has come since the ``last`` finding is not yet known.
    """
    accepted = {}
    for subject, size in wanted.items():
        finding, earlier = now.get(subject), last.get(subject)
        if size is not None:
            accepted[subject] = (finding or earlier or Finding(0))._replace(size=size)
        elif subject not in remembered or not remembered[subject].size:
            is_new_fault = finding and earlier and finding.fault not in ("", earlier.fault)
            if known := earlier if is_new_fault or not finding else finding:
                accepted[subject] = known
    return accepted
