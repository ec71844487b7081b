"""Saving an audit's segments, and measuring them again on later rows."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from secondguess.core.targets import positive_class
from secondguess.core.uncertainty.means import Mean
from secondguess.evaluation.segments.errors import (
    Mistakes,
    excess_log_odds,
    excess_p_value,
    fisher_p_value,
    independent_rows,
    rate_interval,
)
from secondguess.evaluation.segments.features import Feature, PlainCondition, as_record
from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL
from secondguess.io.outputs import FilePath
from secondguess.runtime.arrays import Codes, Mask
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import (
    ERRORS,
    AuditedNumbers,
    AuditedRows,
    find_mistakes,
    mistake_cells,
)
from secondguess.workflows.audit.biases import MAE, measure_of
from secondguess.workflows.audit.confirming import BLIND_SPOT, Segment
from secondguess.workflows.audit.segments import overconfident

FORMAT = 1


@dataclass(frozen=True)
class Baseline:
    """A segment's mistakes on the held-out rows, which the search did not flatter.

    ``independent_rows`` is fewer than ``rows`` if they came in groups. ``possible`` counts the
    predictions that could have been such a mistake, and ``expected`` is by their probabilities.
    Any weights are scaled to a mean of 1.
    """

    rows: int
    independent_rows: float
    possible: float
    mistakes: float
    expected: float | None

    def __post_init__(self) -> None:
        if not (
            0 < self.mistakes <= self.possible <= self.rows
            and 0 < self.independent_rows <= self.rows
        ):
            raise ValueError("the held-out counts do not fit together")
        if self.expected is not None and not 0 < self.expected < self.possible:
            raise ValueError("the expected mistakes do not fit the held-out counts")


@dataclass(frozen=True)
class MeanBaseline:
    """The same for a numeric target: the mean of a ``measure``, and what it should be."""

    rows: int
    measure: str
    mean: float
    standard_error: float
    ideal: float

    def __post_init__(self) -> None:
        if not (np.isfinite([self.mean, self.ideal]).all() and self.standard_error >= 0):
            raise ValueError("the held-out mean and its standard error must be numbers")


@dataclass(frozen=True)
class SavedSegment:
    """One that a user wrote has no ``baseline``. ``positive`` is the class that misses are of."""

    text: str
    conditions: tuple[PlainCondition, ...]
    kind: str | None
    mistake: str
    positive: Any
    baseline: Baseline | MeanBaseline | None

    def mask(self, table: Table) -> Mask:
        return np.logical_and.reduce([condition.mask(table) for condition in self.conditions])

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        conditions = tuple(map(PlainCondition.from_record, record["conditions"]))
        if not conditions:
            raise ValueError("a segment has no conditions")
        held_out = record.get("held_out")
        kind = MeanBaseline if "measure" in (held_out or ()) else Baseline
        return cls(
            str(record["segment"]),
            conditions,
            record.get("kind"),
            str(record.get("mistake", ERRORS)),
            record.get("positive"),
            None if held_out is None else kind(**held_out),
        )


def count_baseline(segment: Segment, audited: AuditedRows, held_out: Mask) -> Baseline:
    own, tested = audited.mistakes[segment.mistake], segment.inside & held_out
    n_rows, weights = int(tested.sum()), audited.weights[tested]
    possible, made, expected = np.minimum(own.tally(tested) / weights.mean(), n_rows).tolist()
    return Baseline(
        n_rows,
        independent_rows(own.observed[tested], weights, audited.groups_of(tested)),
        possible if audited.is_weighted else int(possible),
        min(made, possible) if audited.is_weighted else int(made),
        expected if audited.has_probabilities else None,
    )


def segment_record(
    segment: Segment,
    features: list[Feature],
    audited: AuditedRows,
    baseline: Baseline | MeanBaseline,
) -> dict[str, Any]:
    positive = audited.objective.positive
    return {
        "segment": segment.text,
        "conditions": [as_record(condition, features) for condition in segment.conditions],
        "kind": segment.kind,
        "mistake": segment.mistake,
        "positive": None if positive is None else audited.examples.target.values[positive],
        "held_out": asdict(baseline),
    }


def write_segments(records: list[dict[str, Any]], path: FilePath) -> None:
    whole = {"format": FORMAT, "segments": records}
    with replacing(path) as file:
        file.write(f"{json.dumps(whole, indent=2, ensure_ascii=False, default=str)}\n".encode())


def read_segments(path: FilePath) -> list[SavedSegment]:
    try:
        whole = json.loads(Path(path).expanduser().read_bytes())
        if whole["format"] != FORMAT:
            raise ValueError(f"its format is {whole['format']!r}, and this version reads {FORMAT}")
        return list(map(SavedSegment.from_record, whole["segments"]))
    except OSError as error:
        raise DataError(f"Cannot read the segments in {path}: {error.strerror}.") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{path} is not a file of segments: {cause}. Give one that --save-segments wrote."
        ) from None


_COLUMNS = ["segment", "kind", "mistake", "status", "rows"]
_RATES = ["error_rate", "earlier_rate", "rate", "low", "high", "expected_rate"]
_MEANS = ["measure", "earlier", "now", "low", "high"]


def remeasure(saved: list[SavedSegment], audited: AuditedRows, frame: Any) -> pd.DataFrame:
    """``frame`` has all that was read: a segment may name a column that this model lacks."""
    records, table = [], encode(frame).take(audited.rows) if saved else audited.features
    is_numeric = isinstance(audited, AuditedNumbers)
    for segment in saved:
        if isinstance(segment.baseline, Baseline if is_numeric else MeanBaseline):
            raise OptionError(
                f"The segment {segment.text!r} was found for another kind of target. Give those "
                "of an audit of the same one."
            )
        inside = segment.mask(table)
        names = {"segment": segment.text, "kind": segment.kind, "mistake": segment.mistake}
        record = {**names, "status": "no rows", "rows": int(inside.sum())}
        records.append(record | (_means if is_numeric else _rates)(segment, inside, audited))
    return pd.DataFrame(records, columns=[*_COLUMNS, *(_MEANS if is_numeric else _RATES)])


def _rates(segment: SavedSegment, inside: Mask, audited: Any) -> dict[str, Any]:
    own, then = _mistakes(segment, audited), segment.baseline
    assert not isinstance(then, MeanBaseline)
    record: dict[str, Any] = {"earlier_rate": np.nan if then is None else then.mistakes / then.rows}
    if inside.any():
        made, groups = own.observed[inside], audited.groups_of(inside)
        record["low"], record["high"] = rate_interval(made, audited.weights[inside], groups)
        record["rate"] = audited.mean(own.observed, inside)
        record["error_rate"] = audited.mean(audited.wrong, inside)
        record["status"] = "measured" if then is None else _change(then, own.take(inside), groups)
        if audited.has_probabilities:
            record["expected_rate"] = audited.mean(own.expected, inside)
            if then is not None and segment.kind == BLIND_SPOT:
                record["status"] = _blind_spot_status(then, own, inside, audited)
    return record


def _means(segment: SavedSegment, inside: Mask, audited: Any) -> dict[str, Any]:
    then = segment.baseline
    assert not isinstance(then, Baseline)
    measure = measure_of(audited, segment.mistake, then.measure if then else None)
    if then is not None and (then.measure, then.ideal) != (measure.name, measure.ideal):
        raise OptionError(
            f"The segment {segment.text!r} was found under another loss. Give --loss as in the "
            "earlier audit."
        )
    record = {"measure": measure.name, "earlier": np.nan if then is None else then.mean}
    if not inside.any():
        return record
    now = measure.of(audited, inside)
    status = "measured" if then is None else _mean_status(then, now)
    low, high = measure.interval(audited, inside)
    return record | {"status": status, "now": now.mean, "low": low, "high": high}


def _mean_status(then: MeanBaseline, now: Mean) -> str:
    if then.measure == MAE:
        error = float(np.hypot(now.standard_error, then.standard_error))
        low, high = Mean(now.mean - then.mean, error, now.freedom).interval()
        return "better" if high < 0 else "worse" if low > 0 else "no clear change"
    # Overshooting the other way mends nothing.
    bias = now._replace(mean=abs(now.mean - then.ideal))
    low, high = bias.interval(1 - 2 * SIGNIFICANCE_LEVEL)
    if high < abs(then.mean - then.ideal) / 2:
        return "mended"
    return "still a blind spot" if low > 0 else "unclear"


def _mistakes(segment: SavedSegment, audited: AuditedRows) -> Mistakes:
    """Misses stay those of the earlier audit's class, whichever is the rarer in these rows."""
    objective, examples = audited.objective, audited.examples
    if segment.positive is not None and segment.mistake != ERRORS:
        known = np.ones(examples.n_classes, bool)
        code = positive_class(examples.target, examples.class_totals, segment.positive, known)
        objective = replace(objective, positive=code)
    kinds = mistake_cells(objective, examples.n_classes)
    if segment.mistake not in kinds:
        raise OptionError(
            f"The segment {segment.text!r} counts {segment.mistake}, which this audit does not. "
            "Give --costs and --positive as in the earlier audit."
        )
    return find_mistakes(segment.mistake, kinds[segment.mistake], audited.predictions)


def _change(then: Baseline, own: Mistakes, groups: Codes | None) -> str:
    before = then.independent_rows * np.array([1, then.mistakes / then.rows])
    rate = np.average(own.observed, weights=own.weights)
    after = independent_rows(own.observed, own.weights, groups) * np.array([1, rate])
    for status, counts in [("better", (before, after)), ("worse", (after, before))]:
        if fisher_p_value(*counts) <= SIGNIFICANCE_LEVEL / 2:
            return status
    return "no clear change"


def _blind_spot_status(then: Baseline, own: Mistakes, inside: Mask, audited: AuditedRows) -> str:
    """Mended takes evidence that most of the excess is gone, not just a lack of evidence for it."""
    groups = audited.examples.groups
    # Errors of any kind too, since curing the misses may have brought false alarms.
    p_values = [overconfident(x, inside, groups) for x in {own, audited.mistakes[ERRORS]}]
    if min(p_values) * len(p_values) <= SIGNIFICANCE_LEVEL:
        return "still a blind spot"
    change = _change(then, own.take(inside), audited.groups_of(inside))
    # Half a row more keeps it finite where every prediction was wrong.
    excess = then.expected and excess_log_odds(then.possible + 0.5, then.mistakes, then.expected)
    if excess is None or excess <= 0:  # The probabilities never showed this one.
        return change
    if not (inside & own.possible).any():
        return "mended" if change == "better" else "unclear"
    # The right predictions, against those that half of the earlier excess would leave.
    right = replace(own, observed=own.possible - own.observed)
    right = right.with_chances(expit(-logit(own.expected) - excess / 2))
    return "mended" if excess_p_value(right, inside, groups) <= SIGNIFICANCE_LEVEL else "unclear"
