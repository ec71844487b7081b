"""The report on a correction."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.runtime.errors import counted

if TYPE_CHECKING:
    from secondguess.workflows.correct.result import Correction

_TITLES = {"cost": "cost per row", "log_loss": "log loss", "accuracy": "accuracy"}


def correction_document(fix: Correction) -> Document:
    frame = fix.to_frame()
    evidence: list[Part] = [_methods(fix, frame)]
    if len(fix.rules):
        evidence.append(_rules(fix.rules))
    names = ["metric", "gain", "changed", "fixed", "broken", "is_corrected", "more_labels_help"]
    facts = {name: getattr(fix, name) for name in names} | {
        "interval": list(fix.interval),
        "rows": fix._n_rows,
        "held_out": fix.n_held_out,
        "rules": json_records(fix.rules),
    }
    return Document(_finding(fix, frame), evidence, _notes(fix), frame, facts)


def _score(metric: str, score: float) -> str:
    return f"{score:.1%}" if metric == "accuracy" else f"{score:.3f}"


def _gain(metric: str, gain: float) -> str:
    return f"{100 * gain:z.1f}" if metric == "accuracy" else f"{gain:z.3f}"


def _finding(fix: Correction, frame: pd.DataFrame) -> str:
    if not fix.is_corrected:
        return (
            f"The model is kept as it is: on {fix._n_rows:,} rows, no correction is clearly better."
        )
    metric, scores = fix.metric, frame[frame["metric"] == fix.metric].set_index("method")["score"]
    gain, low, high = (_gain(metric, x) for x in (fix.gain, *fix.interval))
    return (
        f"Corrected: expect {_TITLES[metric]} to go from {_score(metric, scores['keep'])} to "
        f"{_score(metric, scores['pooled'])}, a gain of {gain}{' points' * (metric == 'accuracy')} "
        f"({low} to {high}). Of {fix.n_held_out:,} held-out answers, it changes {fix.changed:,} "
        f"({fix.changed / fix.n_held_out:.1%}): it fixes {fix.fixed:,} and breaks {fix.broken:,}."
    )


def _methods(fix: Correction, frame: pd.DataFrame) -> Grid:
    chosen, rows = "pooled" if fix.is_corrected else "keep", []
    for method, scores in frame.groupby("method", sort=False):
        lead = scores.iloc[0]
        gain, low, high = (_gain(fix.metric, lead[name]) for name in ("gain", "low", "high"))
        texts = [str(method), *map(_score, scores["metric"], scores["score"])]
        texts += ["", ""] if method == "keep" else [gain, f"{low} to {high}"]
        rows.append([Cell(text, "strong" if method == chosen else "plain") for text in texts])
    titles = [_TITLES[metric] for metric in frame["metric"].unique()]
    return Grid(
        ["method", *titles, f"gain in {titles[0]}", "95% interval"], rows, "On held-out rows"
    )


def _rules(rules: pd.DataFrame) -> Grid:
    rows = [
        [Cell(rule), Cell(f"{old} → {new}"), *(Cell(f"{count:,}") for count in counts)]
        for rule, old, new, *counts in rules.itertuples(index=False)
    ]
    header = ["where", "usual change", "rows", "changed", "fixed", "broken"]
    return Grid(header, rows, "Where it overrules most", n_labels=2)


def _notes(fix: Correction) -> list[str]:
    model, objective, notes = fix.model, fix.model._objective, []
    if fix.is_corrected:
        notes.append(model.describe())
    if fix.is_corrected and fix.interval[0] <= 0:
        notes.append("The interval includes zero, so that gain is not certain.")
    if objective.threshold is not None and objective.positive is not None:
        label = model.target_.values[objective.positive]
        notes.append(f"It answers {label!r} from a probability of {objective.threshold:g}.")
    elif objective.has_costs and (fix.is_corrected or model.has_probabilities_):
        notes.append("It answers the class of least expected cost.")
    if not model.own_answers and model.has_probabilities_:
        notes.append('"keep" is the old probabilities under the threshold or costs that you gave.')
    if fix.is_corrected and model.max_changes is not None:
        notes.append(
            "Only the changes that should save most are made, so that at most "
            f"{100 * model.max_changes:g}% of new rows' answers change, with 95% confidence."
        )
    if (doubling := fix._evidence.doubling) is not None:
        step = f"going from {fix._n_rows // 2:,} to {counted(fix._n_rows, 'label')}"
        notes.append(
            f"More labels should help: {step} cut the log loss by {doubling.mean:.3f}."
            if fix.more_labels_help
            else f"There is no sign that more labels would help: {step} gave no clear gain."
        )
    if fix._path is not None:
        notes.append(f"The model is in {fix._path}.")
    return notes
