"""The report on an audit."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from secondguess.core.metrics import Predictions
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.plots.bars import bars_picture
from secondguess.report.plots.confusion import confusion_picture
from secondguess.runtime.errors import counted
from secondguess.workflows.audit.segments import error_interval

if TYPE_CHECKING:
    from secondguess.workflows.audit.result import Audit

SHOWN_ROWS = 10
SHOWN_RULES = 5
LISTED_ROWS = 100


def audit_document(audit: Audit) -> Document:
    subject = audit._subject
    examples = subject.examples
    predictions = Predictions(examples.y, subject.answers, subject.probabilities, examples.weights)
    evidence: list[Part] = _rectifier(audit)
    if len(audit.segments):
        evidence = [_segments(audit), *evidence, _picture(audit)]
    evidence.append(confusion_picture(predictions, examples.target.values))
    if len(audit.mislabelled):
        evidence.append(_mislabelled(audit))
    facts: dict[str, Any] = {
        "rows": len(examples),
        "error_rate": audit.error_rate,
        "segments_tried": audit._findings.segments.n_tried,
        "rectifier": {"fixed": audit.fixed, "broken": audit.broken, "in_use": _is_in_use(audit)},
        "mislabelled": json_records(audit.mislabelled[:LISTED_ROWS]),
        "warning": audit._findings.warning,
    }
    return Document(_finding(audit), evidence, _notes(audit), audit.to_frame(), facts)


def _is_in_use(audit: Audit) -> bool:
    return audit.corrected_model.rectifier_ is not None


def _finding(audit: Audit) -> str:
    rows = counted(len(audit._wrong), "row")
    finding = f"The model is wrong on {audit.error_rate:.1%} of {rows}"
    if not audit.error_rate:
        finding = f"The model is right on all {rows}."
    elif audit.segments.empty:
        finding += ", and no segment is confirmed to be worse than the rest."
    else:
        first = audit.segments.iloc[0]
        finding += (
            f", but on {first['error_rate']:.1%} of the {first['rows']:,} where {first['segment']}."
        )
    if audit._findings.warning:
        return f"{finding} {audit._findings.warning}"
    return finding


def _segments(audit: Audit) -> Grid:
    def rate(rate: float, low: float, high: float) -> str:
        return f"{rate:.1%} ({100 * low:.0f}–{high:.0%})"

    rows = [
        [
            Cell(found.segment),
            Cell(f"{found.usually_right} ({found.usually_right_share:.0%})"),
            Cell(f"{found.rows:,}"),
            Cell(f"{found.error_rate:.1%}", "strong"),
            Cell(rate(found.held_out_error_rate, found.low, found.high)),
        ]
        for found in audit.segments.itertuples()
    ]
    examples, held_out = audit._subject.examples, audit._wrong[audit._findings.segments.held_out]
    totals = examples.class_totals
    overall = [
        "all rows",
        f"{examples.target.values[totals.argmax()]} ({totals.max() / totals.sum():.0%})",
        f"{len(examples):,}",
        f"{audit.error_rate:.1%}",
        rate(held_out.mean(), *error_interval(held_out)),
    ]
    rows.append([Cell(text, "faint") for text in overall])
    # Among many classes, the commonest may be right on only a few of the rows.
    is_usual = (audit.segments["usually_right_share"] >= 0.5).all()
    header = [
        "segment",
        "usually right" if is_usual else "most often right",
        "rows",
        "wrong",
        "held out",
    ]
    return Grid(header, rows, "Where it is wrong", n_labels=2)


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


def _rectifier(audit: Audit) -> list[Part]:
    if not _is_in_use(audit):
        return []
    account = audit.corrected_model.account_
    gains = {each: each.tally.fixed - each.tally.broken for each in account.overrulings}
    shown = sorted(gains, key=gains.__getitem__, reverse=True)[:SHOWN_RULES]
    rows = [
        [
            Cell(overruling.rule),
            Cell(f"{overruling.instead_of} → {overruling.answer}"),
            *(Cell(f"{count:,}") for count in (overruling.tally.fixed, overruling.tally.broken)),
        ]
        for overruling in shown
    ]
    fixed = audit.fixed - sum(overruling.tally.fixed for overruling in shown)
    broken = audit.broken - sum(overruling.tally.broken for overruling in shown)
    if shown and (fixed or broken):
        rows.append(
            [Cell(text, "faint") for text in ["elsewhere", "", f"{fixed:,}", f"{broken:,}"]]
        )
    totals = ["in all", "", f"{audit.fixed:,}", f"{audit.broken:,}"]
    rows.append([Cell(text, "strong") for text in totals])
    after = audit.error_rate - account.overall.gain
    title = f"A rectifier would cut the error rate from {audit.error_rate:.1%} to {after:.1%}"
    where = "where" if account.outline is None else "roughly where"
    return [Grid([where, "usual change", "fixes", "breaks"], rows, title, n_labels=2)]


def _mislabelled(audit: Audit) -> Grid:
    doubted = audit.mislabelled
    rows = [
        [*(Cell(str(word)) for word in words), Cell(f"{probability:.0%}")]
        for *words, probability in doubted[:SHOWN_ROWS].itertuples(index=False)
    ]
    return Grid(list(doubted), rows, "The likeliest to be mislabelled", doubted.shape[1] - 1)


def _notes(audit: Audit) -> list[str]:
    n_tried, notes = audit._findings.segments.n_tried, []
    if len(audit.segments):
        notes.append(
            f"Segments are found on two thirds of the rows. Of {n_tried} tried on the rest, "
            f"{len(audit.segments)} held up, by Fisher's test with Holm's correction. \"Held out\" "
            "is the error rate there, with its 95% interval; the search flatters the other rate."
        )
    elif audit.error_rate:
        tried = f"None of the {n_tried} found on some rows held up on the others. "
        notes.append(f"{tried if n_tried else ''}A small or mild segment takes more rows to show.")
    if _is_in_use(audit):
        rest = ", its probabilities, and the margin between the best two"
        notes.append(
            "The rectifier's fixes and breaks are counted out of fold. Its rules may use the "
            f"model's first guess{rest if audit._subject.has_probabilities else ''}."
        )
    elif audit.error_rate and not audit.fixed + audit.broken:
        notes.append("A rectifier finds nothing that it could safely overrule.")
    elif audit.error_rate:
        notes.append(
            f"Out of fold, a rectifier would fix {counted(audit.fixed, 'row')} and break "
            f"{audit.broken:,}. That is no clear gain, so the corrected model changes no answer."
        )
    if len(audit.mislabelled):
        notes.append(
            f"On {counted(len(audit.mislabelled), 'row')}, the model and a forest that saw neither "
            "it nor the row are sure of another class. Such a label is worth a look, no more."
        )
    return notes
