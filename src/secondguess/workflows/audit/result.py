"""The result of an audit, and its report."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.evaluation.segments.errors import rate_interval
from secondguess.evaluation.segments.features import Feature
from secondguess.io.outputs import FilePath
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.plots.bars import bars_picture
from secondguess.report.plots.confusion import confusion_picture
from secondguess.report.result import Result
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import whole
from secondguess.workflows.audit.calibration import SURE
from secondguess.workflows.audit.confirming import BLIND_SPOT, ERROR_PRONE, HARD, Segment, Segments
from secondguess.workflows.audit.correcting import MAX_ROWS, Corrector
from secondguess.workflows.audit.label_noise import SuspectLabels
from secondguess.workflows.audit.mistakes import ERRORS, FALSE_ALARMS, MISSES
from secondguess.workflows.audit.saved import (
    Baseline,
    MeanBaseline,
    count_baseline,
    segment_record,
    write_segments,
)
from secondguess.workflows.correct.result import TITLES, gain_text, outcome_text


def audit_notes(audit: Audit) -> list[str]:
    return [x(audit) for x in (_calibration, _reading, method_note, correction_note, _labels)]


def _calibration(audit: Audit) -> str:
    if (found := audit._findings.segments.miscalibration) is None:
        return ""
    outside = " outside the blind spots" * bool(audit._findings.segments.blind_rows.any())
    where = f"where it gives them a chance under {SURE:.0%}" if found.only_sure else "in all"
    return (
        f"The model's probabilities are off{outside}: {where}, it expects {found.expected:,.0f} "
        f"{found.mistake} and makes {found.made:,}. No one segment is to blame."
    )


def _reading(audit: Audit) -> str:
    audited, kinds, sentences = audit._audited, set(audit.segments["kind"]), []
    if kinds and (positive := audited.objective.positive) is not None:
        label = audited.examples.target.values[positive]
        sentences.append(f"Misses and false alarms are of {label!r}.")
    if kinds and audited.has_probabilities:
        sentences.append("In brackets is how many the model's own probabilities predict.")
    if HARD in kinds:
        sentences.append("A hard segment more likely needs a new column than a new model.")
    if kinds and not audited.has_probabilities:
        sentences.append(
            "With classes alone, a segment is a blind spot only if other answers did clearly "
            "better on held-out rows."
        )
    if ERROR_PRONE in kinds:
        sentences.append(
            "Whether the model expects its other errors cannot be told: give its probabilities."
        )
    return " ".join(sentences)


def method_note(audit: Audit) -> str:
    examples, n_tried = audit._audited.examples, audit._findings.segments.n_tried
    if audit.segments.empty:
        tried = f"None of the {n_tried} found on some rows held up on the others. " * bool(n_tried)
        return f"{tried}A small or mild segment takes more rows to show." * _errs(audit)
    part, figure = "two thirds of the rows", "figure" if examples.is_numeric else "error rate"
    if examples.times is not None:
        part = f"the earlier {part}"
    elif examples.groups is not None:
        part += ", with each group whole"
    return (
        f"Segments are found on {part}. Of {n_tried} tried on the rest, {len(audit.segments)} held "
        f'up. "Held out" is the {figure} there, with its 95% interval; the search flatters the '
        "other figures."
    )


def _errs(audit: Audit) -> bool:
    return bool((audit._audited.answers != audit._audited.examples.y).any())


def correction_note(audit: Audit) -> str:
    corrector = audit._corrector
    if corrector.correction is None or corrector.arguments["effort"] != "quick" or not _errs(audit):
        return _correction(audit)
    is_sample = corrector.arguments["sample_weight"] is not None
    rows = f" on {MAX_ROWS:,} of the rows" * is_sample
    return (
        f"{_correction(audit)} That was a quick trial{rows}. With --save, or with correct, more "
        f"methods are tried{', on them all' * is_sample}."
    )


def _correction(audit: Audit) -> str:
    corrector, fix = audit._corrector, audit._corrector.correction
    if fix is None:
        return f"The corrected model changes no answer. {corrector.obstacle}"
    adopted = "The corrected model gives the answers of least expected cost. Beyond that, "
    if not fix.is_corrected:
        if corrector.adopts_costs:
            return f"{adopted}no correction is clearly better."
        return "No correction is clearly better than these answers." * _errs(audit)
    unit = " points" * (fix.metric == "accuracy")
    gain, low, high = (gain_text(fix.metric, x) for x in (fix.gain, *fix.interval))
    return (
        f"{adopted + 'a' if corrector.adopts_costs else 'A'} correction would improve "
        f"{TITLES[fix.metric]} by {gain}{unit} ({low} to {high}). "
        f"Of {fix.n_held_out:,} rows, out of fold, it {outcome_text(fix)}."
    )


def _labels(audit: Audit) -> str:
    if audit.mislabelled.empty:
        return ""
    alarms = audit.mislabelled_false_alarms
    return (
        f"On {counted(len(audit.mislabelled), 'row')}, the model and a separate forest are surer "
        "of another class than chance explains. Expect "
        f"{'under 1' if alarms < 1 else f'about {alarms:,.0f}'} of those labels to be right "
        "after all, or more if the class depends on something that the table lacks."
    )


SHOWN_ROWS = 10
SHOWN_RULES = 5
LISTED_ROWS = 100
_TITLES = {
    BLIND_SPOT: "Blind spots: the model could do better here",
    HARD: "Hard segments: often wrong, like other rows that the model scores alike",
    ERROR_PRONE: "Error-prone segments: blind spots or merely hard",
}


def audit_document(audit: Audit) -> Document:
    audited, segments = audit._audited, audit.segments
    evidence: list[Part] = [_remeasured(audit.remeasured)] if len(audit.remeasured) else []
    evidence += [_segments(audit, kind) for kind in segments["kind"].unique()]
    evidence += correction_rules(audit)
    if len(segments):
        evidence.append(_picture(audit))
    evidence.append(confusion_picture(audited.predictions, audited.examples.target.values))
    if len(audit.mislabelled):
        evidence.append(_mislabelled(audit.mislabelled))
    facts = {
        "error_rate": audit.error_rate,
        "cost": float(audited.row_costs.mean()) if audited.objective.has_costs else None,
        "mislabelled": json_records(audit.mislabelled[:LISTED_ROWS]),
        "mislabelled_false_alarms": audit.mislabelled_false_alarms,
    }
    findings = [_overall(audit), _worst(audit)]
    return with_shared_parts(audit, findings, evidence, audit_notes(audit), facts)


def with_shared_parts(
    audit: Audit, findings: list[str], evidence: list[Part], notes: list[str], facts: dict[str, Any]
) -> Document:
    """With what either kind of target has. Empty findings and notes are left out."""
    in_use, warning = audit._corrector.is_corrected, audit._findings.warning
    shared = {
        "rows": len(audit._audited.rows),
        "segments_tried": audit._findings.segments.n_tried,
        "remeasured": json_records(audit.remeasured),
        "rectifier": {"fixed": audit.fixed, "broken": audit.broken, "in_use": in_use},
        "warning": warning,
    }
    counts = [f"{status} ({n})" for status, n in audit.remeasured["status"].value_counts().items()]
    earlier = f"Earlier segments: {', '.join(counts)}." if counts else ""
    finding = " ".join(filter(None, [*findings, earlier, warning]))
    return Document(finding, evidence, list(filter(None, notes)), audit.to_frame(), shared | facts)


def _overall(audit: Audit) -> str:
    audited, objective = audit._audited, audit._audited.objective
    rows = counted(len(audited.rows), "row")
    if not audit.error_rate:
        return f"The model is right on all {rows}."
    wrong = f"is wrong on {audit.error_rate:.1%} of {rows}."
    if objective.has_costs:
        return f"The model's mistakes cost {audited.row_costs.mean():,.3f} a row: it {wrong}"
    if objective.positive is None or not (objective.is_rare or objective.sets_predictions):
        return f"The model {wrong}"
    misses, alarms = (int(audited.mistakes[x].observed.sum()) for x in (MISSES, FALSE_ALARMS))
    label = audited.examples.target.values[objective.positive]
    cases = counted(int((audited.examples.y == objective.positive).sum()), "row")
    return (
        f"The model misses {misses:,} of the {cases} of {label!r}, with "
        f"{counted(alarms, 'false alarm')}: it {wrong}"
    )


def _worst(audit: Audit) -> str:
    if audit.segments.empty:
        return "No segment is confirmed to be worse than the rest." if audit.error_rate else ""
    segment, audited = audit._findings.segments.confirmed[0], audit._audited
    rows = f"the {counted(int(segment.inside.sum()), 'row')} where {segment.text}"
    rate = f"{audit.segments['error_rate'][0]:.1%}"
    if segment.kind == HARD:
        return f"No blind spot is confirmed. The hardest are {rows}, with {rate} wrong."
    if segment.kind == ERROR_PRONE:
        return f"It is wrong on {rate} of {rows}."
    _, made, expected = audited.mistakes[segment.mistake].tally(segment.inside)
    if audited.has_probabilities and made > expected:
        figures = f"{made:,.0f} {segment.mistake}, where it expects {expected:,.0f}"
        return f"Its worst blind spot is {rows}: {figures}."
    return f"Its worst blind spot is {rows}: {rate} are wrong, and other answers would do better."


def _interval(rate: float, low: float, high: float) -> str:
    return f"{rate:.1%} ({100 * low:.0f}–{high:.0%})"


def _segments(audit: Audit, kind: str) -> Grid:
    audited = audit._audited
    counts = [MISSES, FALSE_ALARMS] if audited.objective.positive is not None else [ERRORS]
    has_costs, names_errors = audited.objective.has_costs, audited.examples.n_classes > 2

    def texts(found: dict[str, Any]) -> list[str]:
        def count(key: str) -> str:
            expected = found[f"expected_{key}"]
            return f"{found[key]:,}" + ("" if np.isnan(expected) else f" ({expected:,.0f})")

        error = "{mistaken_class} as {mistaken_for}".format(**found) if "kind" in found else ""
        return [
            found["segment"],
            *[error] * names_errors,
            f"{found['rows']:,}",
            *(count(name.replace(" ", "_")) for name in counts),
            *[f"{found['cost']:,.6g}" if found["cost"] < 1e5 else f"{found['cost']:,.0f}"]
            * has_costs,
            f"{found['error_rate']:.1%}",
            _interval(found["held_out_error_rate"], found["low"], found["high"]),
        ]

    segments: Any = audit.segments[audit.segments["kind"] == kind].to_dict("records")
    rows = [[Cell(text) for text in texts(found)] for found in segments]
    overall = audit._figures(np.ones(len(audited.rows), bool)) | {"segment": "all rows"}
    rows.append([Cell(text, "faint") for text in texts(overall)])
    labels = ["segment", *["commonest error"] * names_errors]
    header = [*labels, "rows", *counts, *["cost"] * has_costs, "wrong", "held out"]
    return Grid(header, rows, _TITLES[kind], len(labels))


def _remeasured(remeasured: pd.DataFrame) -> Grid:
    def share(rate: Any) -> str:
        return "" if pd.isna(rate) else f"{rate:.1%}"

    found: Any
    rows, has_expected = [], bool(remeasured["expected_rate"].notna().any())
    for found in remeasured.itertuples():
        now = _interval(found.rate, found.low, found.high) if found.rows else ""
        figures = [f"{found.rows:,}", share(found.earlier_rate), now]
        figures += [share(found.expected_rate)] * has_expected
        labels = [Cell(found.segment), Cell(found.status, "strong"), Cell(found.mistake)]
        rows.append([*labels, *map(Cell, figures)])
    header = ["segment", "status", "counting", "rows", "earlier", "now"]
    return Grid(
        header + ["expected"] * has_expected, rows, "Earlier segments, on these rows", n_labels=3
    )


def _picture(audit: Audit) -> Picture:
    segments = audit.segments
    return bars_picture(
        "Error rates on held-out rows",
        list(segments["segment"]),
        segments["held_out_error_rate"],
        "error rate",
        segments[["low", "high"]],
        audit.error_rate,
        shares=True,
        caption="Level lines are 95% intervals. The upright line is the rate over all rows.",
    )


def correction_rules(audit: Audit) -> list[Grid]:
    fix = audit._corrector.correction
    if fix is None or not fix.model.rules_:
        return []
    rows = [
        [
            *(Cell(str(rule)), Cell(rule.change_text(fix.model.target_))),
            *(Cell(f"{count:,}") for count in (rule.fixed, rule.broken)),
        ]
        for rule in fix.model.rules_[:SHOWN_RULES]
    ]
    counts = ["nearer", "further"] if fix.model._is_numeric else ["fixes", "breaks"]
    return [Grid(["where", "change", *counts], rows, "What a correction would change", 2)]


def _mislabelled(suspects: pd.DataFrame) -> Grid:
    rows = [
        [*(Cell(str(label)) for label in labels), Cell(f"{probability:.0%}")]
        for *labels, probability in suspects[:SHOWN_ROWS].itertuples(index=False)
    ]
    return Grid(list(suspects), rows, "The likeliest to be mislabelled", suspects.shape[1] - 1)


_COLUMNS = [
    *("segment", "rows", "errors", "error_rate", "held_out_error_rate", "low", "high", "p"),
    *("usually_right", "usually_right_share", "mistaken_class", "mistaken_for", "kind", "mistake"),
    *("expected_errors", "misses", "expected_misses", "false_alarms", "expected_false_alarms"),
    "cost",
]


@dataclass(frozen=True, eq=False)
class Findings:
    segments: Segments
    features: list[Feature]
    suspects: SuspectLabels
    remeasured: pd.DataFrame
    warning: str | None


class Audit(Result):
    """What ``audit`` found. Print it, or take its figures as frames.

    Rows are named by the index of ``X`` if it is a pandas frame, and otherwise by position.

    Attributes
    ----------
    error_rate : float
        Over all the rows. NaN for a numeric target.
    mae, bias : float
        For a numeric target only: the mean size of the errors, and the mean of answer minus truth.
    segments : DataFrame
        The confirmed segments: blind spots first, and the most harmful first. Each has its
        conditions as ``segment``; its ``kind``, which is "blind spot", "hard" or "error-prone";
        its ``rows``, ``errors`` and ``error_rate``; and the ``held_out_error_rate`` on the rows
        that had no part in finding it. The manual lists the other columns.
    remeasured : DataFrame
        Each of the earlier ``segments`` on these rows: its ``status``, and the share of its rows
        with its kind of ``mistake``, as ``earlier_rate``, ``rate`` and ``expected_rate``.
    mislabelled : DataFrame
        The rows whose label is probably wrong, the likeliest first: ``row``, any identifier,
        ``label``, the ``suggested`` class, and that class's ``probability``.
    mislabelled_false_alarms : float
        How many of those labels are expected to be right after all.

    For a numeric target, no label is listed, and the frames have means in place of rates.
    """

    _columns = _COLUMNS

    def __init__(
        self,
        corrector: Corrector,
        findings: Findings,
        index: pd.Index | None,
        identifier: pd.Series | None,
    ) -> None:
        self._corrector, self._audited, self._findings = corrector, corrector.audited, findings
        rows = self._audited.rows
        self._index = pd.Index(rows) if index is None else index[rows]
        self.error_rate = float(self._audited.wrong.mean())
        described = map(self._described, findings.segments.confirmed)
        self.segments = pd.DataFrame(list(described), columns=self._columns)
        self.remeasured = findings.remeasured
        self.mislabelled = self._suspects(identifier)
        self.mislabelled_false_alarms = findings.suspects.false_alarms

    @property
    def corrected_model(self) -> TableModel:
        """What ``correct`` makes of the model. It is fitted on first use, as by a report.

        Unless ``save`` was given, that is at the effort "quick", from at most 20,000 rows. For
        predictions made elsewhere, it takes their columns along with the table's. A classifier
        has ``assorter_``, ``rectifier_`` and ``blend_``, as ``AssorterRectifierClassifier`` does.
        """
        return self._corrector.model

    @property
    def fixed(self) -> int:
        """How many rows the corrected model puts right, out of fold."""
        return fix.fixed if (fix := self._corrector.correction) else 0

    @property
    def broken(self) -> int:
        """How many right answers the corrected model gets wrong, out of fold."""
        return fix.broken if (fix := self._corrector.correction) else 0

    def to_frame(self) -> pd.DataFrame:
        """The same as ``segments``."""
        return self.segments.copy()

    def rows_in(self, segment: int) -> pd.Index:
        """The rows of the segment at this position in ``segments``."""
        confirmed = self._findings.segments.confirmed
        whole(0).check("segment", segment)
        if segment >= len(confirmed):
            raise OptionError(
                f"The audit has {counted(len(confirmed), 'segment')}, numbered from 0, "
                f"so there is none at {segment}."
            )
        return self._index[confirmed[segment].inside]

    def save_segments(self, path: FilePath) -> None:
        """Write the segments as JSON, for a later audit to measure again."""
        write_segments(self._segment_records(), path)

    def _segment_records(self) -> list[dict[str, Any]]:
        found, features = self._findings.segments, self._findings.features
        return [
            segment_record(x, features, self._audited, self._baseline(x)) for x in found.confirmed
        ]

    def _baseline(self, segment: Segment) -> Baseline | MeanBaseline:
        return count_baseline(segment, self._audited, self._findings.segments.held_out)

    def _described(self, segment: Segment) -> dict[str, Any]:
        audited, inside = self._audited, segment.inside
        y, classes = audited.examples.y[inside], audited.examples.target.values
        counts, pairs = np.bincount(y), np.column_stack([y, audited.answers[inside]])
        pairs, times = np.unique(pairs[audited.wrong[inside]], axis=0, return_counts=True)
        return self._figures(inside) | {
            "segment": segment.text,
            "kind": segment.kind,
            "mistake": segment.mistake,
            "p": segment.p_value,
            "usually_right": classes[counts.argmax()],
            "usually_right_share": counts.max() / len(y),
            "mistaken_class": classes[pairs[times.argmax(), 0]],
            "mistaken_for": classes[pairs[times.argmax(), 1]],
        }

    def _figures(self, inside: Mask) -> dict[str, Any]:
        audited, tested = self._audited, inside & self._findings.segments.held_out
        wrong = audited.mistakes[ERRORS].observed
        figures: dict[str, Any] = {
            "rows": int(inside.sum()),
            "error_rate": wrong[inside].mean(),
            "held_out_error_rate": wrong[tested].mean(),
            "cost": audited.row_costs[inside].sum() if audited.objective.has_costs else np.nan,
        }
        figures["low"], figures["high"] = rate_interval(wrong[tested], audited.groups_of(tested))
        for name in {ERRORS, MISSES, FALSE_ALARMS}.intersection(audited.mistakes):
            _, made, expected = audited.mistakes[name].tally(inside)
            key = name.replace(" ", "_")
            figures[key] = int(made)
            figures[f"expected_{key}"] = expected if audited.has_probabilities else np.nan
        return figures

    def _suspects(self, identifier: pd.Series | None) -> pd.DataFrame:
        suspects, examples = self._findings.suspects, self._audited.examples
        classes = np.fromiter(examples.target.values, dtype=object)
        frame = pd.DataFrame(
            {
                "row": self._index[suspects.rows].to_flat_index(),
                "label": classes[examples.y[suspects.rows].astype(np.intp)],
                "suggested": classes[suspects.suggested],
                "probability": suspects.probabilities,
            }
        )
        if identifier is not None and str(identifier.name) not in frame:
            rows = self._audited.rows[suspects.rows]
            frame.insert(1, str(identifier.name), identifier.convert_dtypes().array[rows])
        return frame.infer_objects()

    def _document(self) -> Document:
        return audit_document(self)
