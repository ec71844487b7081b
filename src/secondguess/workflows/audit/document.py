"""An audit's report: the parts that any has, and those for classes."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.plots.bars import bars_picture
from secondguess.report.plots.errors import confusion_picture
from secondguess.runtime.errors import counted
from secondguess.workflows.audit.audited import ERRORS, FALSE_ALARMS, MISSES
from secondguess.workflows.audit.confirming import BLIND_SPOT, ERROR_PRONE, HARD, SURE
from secondguess.workflows.audit.correcting import MAX_ROWS
from secondguess.workflows.correct.result import gain_text, outcome_text, rules_grid


def audit_notes(audit: Any) -> list[str]:
    return [x(audit) for x in (_calibration, _reading, method_note, correction_note, _labels)]


def _calibration(audit: Any) -> str:
    if (found := audit._findings.segments.miscalibration) is None:
        return ""
    outside = " outside the blind spots" * bool(audit._findings.segments.blind_rows.any())
    where = f"where it gives them a chance under {SURE:.0%}" if found.only_sure else "in all"
    return (
        f"The model's probabilities are off{outside}: {where}, it expects {found.expected:,.0f} "
        f"{found.mistake} and makes {found.made:,}. No one segment is to blame."
    )


def _reading(audit: Any) -> str:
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
            "With classes alone, a segment is a blind spot only if other predictions did clearly "
            "better on held-out rows."
        )
    if ERROR_PRONE in kinds:
        sentences.append(
            "Whether the model expects its other errors cannot be told: give its probabilities."
        )
    return " ".join(sentences)


def method_note(audit: Any) -> str:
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


def _errs(audit: Any) -> bool:
    return bool((audit._audited.predicted != audit._audited.examples.y).any())


def correction_note(audit: Any) -> str:
    corrector = audit._corrector
    if corrector.correction is None or corrector.arguments["effort"] != "quick" or not _errs(audit):
        return _correction(audit)
    is_sample = len(audit._audited.rows) > MAX_ROWS
    rows = f" on {MAX_ROWS:,} of the rows" * is_sample
    return (
        f"{_correction(audit)} That was a quick trial{rows}. With --save, or with correct, more "
        f"methods are tried{', on them all' * is_sample}."
    )


def _correction(audit: Any) -> str:
    corrector, fix = audit._corrector, audit._corrector.correction
    if fix is None:
        return f"No correction was made. {corrector.obstacle.args[0]}"
    adopted = "The corrected model gives the predictions of least expected cost. Beyond that, "
    if not fix.is_corrected:
        if corrector.adopts_costs:
            return f"{adopted}no correction is clearly better."
        return "No correction is clearly better than these predictions." * _errs(audit)
    unit = " points" * (fix.metric == "accuracy")
    gain, low, high = (gain_text(fix.metric, x) for x in (fix.gain, *fix.interval))
    return (
        f"{adopted + 'a' if corrector.adopts_costs else 'A'} correction would improve "
        f"{fix._title(fix.metric)} by {gain}{unit} ({low} to {high}). "
        f"Of {fix.n_held_out:,} rows, out of fold, it {outcome_text(fix)}."
    )


def _labels(audit: Any) -> str:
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


def class_document(audit: Any) -> Document:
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
        "cost": audited.mean(audited.row_costs) if audited.objective.has_costs else None,
        "mislabelled": json_records(audit.mislabelled[:LISTED_ROWS]),
        "mislabelled_false_alarms": audit.mislabelled_false_alarms,
    }
    findings = [_overall(audit), _worst(audit)]
    return with_shared_parts(audit, findings, evidence, audit_notes(audit), facts)


def with_shared_parts(
    audit: Any, findings: list[str], evidence: list[Part], notes: list[str], facts: dict[str, Any]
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
    notes = [
        *notes,
        "Rates, means and counts of mistakes are weighted." * audit._audited.is_weighted,
    ]
    return Document(finding, evidence, list(filter(None, notes)), audit.to_frame(), shared | facts)


def _overall(audit: Any) -> str:
    audited, objective = audit._audited, audit._audited.objective
    rows = counted(len(audited.rows), "row")
    if not audit.error_rate:
        return f"The model is right on all {rows}."
    wrong = f"is wrong on {audit.error_rate:.1%} of {rows}."
    if objective.has_costs:
        return f"The model's mistakes cost {audited.mean(audited.row_costs):,.3f} a row: it {wrong}"
    if objective.positive is None or not (objective.is_rare or objective.sets_predictions):
        return f"The model {wrong}"
    misses, alarms = (
        round(audited.weights @ audited.mistakes[x].observed) for x in (MISSES, FALSE_ALARMS)
    )
    label = audited.examples.target.values[objective.positive]
    cases = counted(round(audited.examples.class_totals[objective.positive]), "row")
    return (
        f"The model misses {misses:,} of the {cases} of {label!r}, with "
        f"{counted(alarms, 'false alarm')}: it {wrong}"
    )


def _worst(audit: Any) -> str:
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
    return (
        f"Its worst blind spot is {rows}: {rate} are wrong, and other predictions would do better."
    )


def _interval(rate: float, low: float, high: float) -> str:
    return f"{rate:.1%} ({100 * low:.0f}–{high:.0%})"


def _segments(audit: Any, kind: str) -> Grid:
    audited = audit._audited
    counts = [MISSES, FALSE_ALARMS] if audited.objective.positive is not None else [ERRORS]
    has_costs, names_errors = audited.objective.has_costs, audited.examples.n_classes > 2

    def texts(found: dict[str, Any]) -> list[str]:
        def count(key: str) -> str:
            expected = found[f"expected_{key}"]
            return f"{found[key]:,.0f}" + ("" if np.isnan(expected) else f" ({expected:,.0f})")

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


def _picture(audit: Any) -> Picture:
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


def correction_rules(audit: Any) -> list[Grid]:
    fix = audit._corrector.correction
    if fix is None or not fix._fitted.rules:
        return []
    return [rules_grid(fix, "What a correction would change", SHOWN_RULES)]


def _mislabelled(suspects: pd.DataFrame) -> Grid:
    rows = [
        [*(Cell(str(label)) for label in labels), Cell(f"{probability:.0%}")]
        for *labels, probability in suspects[:SHOWN_ROWS].itertuples(index=False)
    ]
    return Grid(list(suspects), rows, "The likeliest to be mislabelled", suspects.shape[1] - 1)
