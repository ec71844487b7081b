"""The report of an audit with a numeric target."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import score_text
from secondguess.report.plots.errors import residuals_picture
from secondguess.runtime.errors import counted
from secondguess.workflows.audit.audited import FAR_SHARE, TOO_HIGH
from secondguess.workflows.audit.biases import BIAS, COVERED, MAE, RATIO, measure_of, overall_bias
from secondguess.workflows.audit.confirming import BLIND_SPOT, HARD
from secondguess.workflows.audit.document import (
    correction_note,
    correction_rules,
    method_note,
    with_shared_parts,
)

_TITLES = {
    BLIND_SPOT: "Blind spots: the model is too high or too low here",
    HARD: "Hard segments: far off more often than the other rows",
}
_MEASURES = {BIAS: "bias", RATIO: "true / predicted", COVERED: "share covered", MAE: "MAE"}


def number_document(audit: Any) -> Document:
    audited = audit._audited
    evidence: list[Part] = [_remeasured(audit.remeasured)] if len(audit.remeasured) else []
    evidence += [_segments(audit, kind) for kind in audit.segments["kind"].unique()]
    evidence += correction_rules(audit)
    evidence.append(residuals_picture(audited.predictions, audited.examples.target.name))
    lead = audited.objective.lead
    score = score_text(lead, lead.compute(audited.predictions))
    overall = f"The model's {lead.title} is {score} on {counted(len(audited.rows), 'row')}."
    notes = [_everywhere(audit), _reading(audit), method_note(audit), correction_note(audit)]
    facts = {"bias": audit.bias, "mae": audit.mae}
    return with_shared_parts(audit, [overall, _worst(audit)], evidence, notes, facts)


def _text(measure: str, figure: float) -> str:
    if np.isnan(figure):
        return ""
    if measure == RATIO:
        return f"{figure:.0%}"
    if measure == COVERED:
        return f"{np.clip(figure, 0, 1):.0%}"
    return "+" * bool(measure == BIAS and figure > 0) + quantity_text(figure)


def _interval(measure: str, *figures: float) -> str:
    return "{} ({} to {})".format(*(_text(measure, figure) for figure in figures))


def _amount(audit: Any, mistake: str, figure: float) -> str:
    measure = measure_of(audit._audited, mistake)
    if measure.name == BIAS:
        return f"{mistake} by {quantity_text(abs(figure))} on average"
    if measure.name == RATIO:
        return f"{mistake}, with a true total that is {figure:.0%} of the predicted"
    return f"{mistake}, covering {figure:.0%} of the targets where it should {measure.ideal:.0%}"


def _worst(audit: Any) -> str:
    if audit.segments.empty:
        return "No segment is confirmed to be worse than the rest." * bool(audit.mae)
    first = audit.segments.iloc[0]
    rows = f"the {counted(first['rows'], 'row')} where {first['segment']}"
    if first["kind"] == HARD:
        audited, found = audit._audited, audit._findings.segments
        share = audited.mean(audited.wrong, found.confirmed[0].inside & found.held_out)
        return (
            f"No blind spot is confirmed. The hardest are {rows}: {share:.0%} are off by over "
            f"{quantity_text(audited.far)}, against {audited.mean(audited.wrong):.0%} in all."
        )
    return f"Its worst blind spot is {rows}: {_amount(audit, first['mistake'], first['held_out'])}."


def _segments(audit: Any, kind: str) -> Grid:
    segments: Any = audit.segments[audit.segments["kind"] == kind].to_dict("records")
    overall = audit._means(np.ones(len(audit._audited.rows), bool), segments[0]["mistake"])
    is_blind, measure = kind == BLIND_SPOT, overall["measure"]

    def texts(found: dict[str, Any]) -> list[str]:
        return [
            found.get("segment", "all rows"),
            *[found.get("mistake", "")] * is_blind,
            f"{found['rows']:,}",
            *(quantity_text(found[name]) for name in ("mean_predicted", "mean_true", "mae")),
            _interval(measure, found["held_out"], found["low"], found["high"]),
        ]

    rows = [[Cell(text) for text in texts(found)] for found in segments]
    rows.append([Cell(text, "faint") for text in texts(overall)])
    labels = ["segment", *["it is"] * is_blind]
    header = [*labels, "rows", "predicted", "true", "MAE", f"held-out {_MEASURES[measure]}"]
    return Grid(header, rows, _TITLES[kind], len(labels))


def _remeasured(remeasured: pd.DataFrame) -> Grid:
    found: Any
    rows = []
    for found in remeasured.itertuples():
        now = _interval(found.measure, found.now, found.low, found.high) if found.rows else ""
        figures = [f"{found.rows:,}", _text(found.measure, found.earlier), now]
        labels = [Cell(found.segment), Cell(found.status, "strong"), Cell(_MEASURES[found.measure])]
        rows.append([*labels, *map(Cell, figures)])
    header = ["segment", "status", "measuring", "rows", "earlier", "now"]
    return Grid(header, rows, "Earlier segments, on these rows", n_labels=3)


def _everywhere(audit: Any) -> str:
    blind = audit._findings.segments.blind_rows
    if (mistake := overall_bias(audit._audited, ~blind)) is None:
        return ""
    figure = measure_of(audit._audited, TOO_HIGH).of(audit._audited, ~blind).mean
    where = "Outside the blind spots" if blind.any() else "Over all the rows"
    return f"{where}, the model is {_amount(audit, mistake, figure)}. No one segment is to blame."


def _reading(audit: Any) -> str:
    kinds = set(audit.segments["kind"])
    means = '"Predicted" and "true" are means.' * bool(kinds)
    far = (
        f' "Far off" is by over {quantity_text(audit._audited.far)}: the largest {FAR_SHARE:.0%} '
        "of the errors. A hard segment more likely needs a new column than a new model."
    )
    scaled = (
        " A bias is confirmed on each error as a share of the usual error of like predictions, "
        "so its plain interval, which the largest errors widen, can include 0."
    )
    shown = audit.segments
    spans_zero = ((shown["measure"] == BIAS) & (shown["low"] < 0) & (shown["high"] > 0)).any()
    return means + scaled * bool(spans_zero) + far * (HARD in kinds)
