"""The notes under an audit's tables: how to read them, and what they cannot tell."""

from __future__ import annotations

from typing import TYPE_CHECKING

from secondguess.runtime.errors import counted
from secondguess.workflows.audit.calibration import SURE
from secondguess.workflows.audit.confirming import ERROR_PRONE, HARD
from secondguess.workflows.audit.correcting import MAX_ROWS
from secondguess.workflows.correct.document import TITLES, gain_text, outcome_text

if TYPE_CHECKING:
    from secondguess.workflows.audit.result import Audit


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
