"""The report on a correction."""

from __future__ import annotations

from typing import TYPE_CHECKING

import pandas as pd

from secondguess.core.metrics import METRICS
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words, score_text
from secondguess.report.plots.bars import bars_picture

if TYPE_CHECKING:
    from secondguess.workflows.correct.result import Correction

_TITLES = {"cost": "cost per row", "log_loss": "log loss", "accuracy": "accuracy"}
_FACTS = ["metric", "gain", "changed", "fixed", "broken", "is_corrected", "more_labels_help"]


def correction_document(fix: Correction) -> Document:
    frame = fix.to_frame()
    evidence: list[Part] = [_methods(fix, frame)]
    if len(fix.rules):
        evidence.append(_rules(fix))
    evidence.append(_gains(fix, frame))
    facts = {name: getattr(fix, name) for name in _FACTS} | {
        "interval": list(fix.interval),
        "rows": fix._n_rows,
        "held_out": fix.n_held_out,
        "rules": json_records(fix.rules),
    }
    notes = [*_notes_on_gain(fix), *_notes_on_answers(fix), _note_on_labels(fix)]
    if fix._path is not None:
        notes.append(f"The model is in {fix._path}.")
    return Document(_finding(fix, frame), evidence, notes, frame, facts)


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
        f"({low} to {high}). About {fix.changed_share:.1%} of answers change: on "
        f"{fix.n_held_out:,} held-out rows, it fixes {fix.fixed:,} and breaks {fix.broken:,}."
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
    header = ["method", *titles, f"gain in {titles[0]}", "95% interval"]
    return Grid(header, rows, "On held-out rows")


def _gains(fix: Correction, frame: pd.DataFrame) -> Picture:
    lead = frame[(frame["metric"] == fix.metric) & (frame["method"] != "keep")]
    return bars_picture(
        "What each method gains",
        list(lead["method"]),
        lead["gain"],
        f"gain in {_TITLES[fix.metric]}",
        lead[["low", "high"]].to_numpy(),
        reference=0,
        shares=fix.metric == "accuracy",
        caption="Over keeping the old model, on held-out rows. The lines are 95% intervals.",
    )


def _rules(fix: Correction) -> Grid:
    rows = [
        [Cell(f"{old} → {new}"), Cell(rule), *(Cell(f"{count:,}") for count in counts)]
        for old, new, rule, *counts in fix.rules.itertuples(index=False)
    ]
    title = f"Where it overrules: {fix.rules['changed'].sum():,} of its {fix.changed:,} changes"
    return Grid(["answer", "where", "rows", "changed", "fixed", "broken"], rows, title, n_labels=2)


def _notes_on_gain(fix: Correction) -> list[str]:
    if not fix.is_corrected:
        return []
    notes = [fix.model.describe()]
    if fix.gain <= 0:
        notes.append(
            "It is used because its probabilities are better. Its answers are within chance of "
            "the old ones."
        )
    elif fix.interval[0] <= 0:
        notes.append("The interval includes zero, so that gain is not certain.")
    if fix.changed and not len(fix.rules):
        notes.append("The changes are scattered, and no short rule describes them.")
    if (share := fix.model.max_changes) is not None:
        notes.append(
            f"Only the changes that should save most are made, so that at most {100 * share:g}% "
            "of new rows' answers change, with 95% confidence."
            + " These rows are too few to allow any."
            * (fix.model.least_saving_ == float("inf"))
        )
    return notes


def _notes_on_answers(fix: Correction) -> list[str]:
    model, objective, notes = fix.model, fix.model._objective, []
    label = None if objective.positive is None else model.target_.values[objective.positive]
    if fix.is_corrected or model.has_probabilities_:
        if objective.threshold is not None:
            notes.append(f"It answers {label!r} from a probability of {objective.threshold:g}.")
        elif objective.has_costs:
            notes.append("It answers the class of least expected cost.")
    if fix.is_corrected and label is not None and (objective.sets_answers or objective.is_rare):
        names = dict.fromkeys(["recall", "precision", objective.lead.name])
        steps = [
            f"{metric.title} goes from {score_text(metric, metric.compute(fix._evidence.before))} "
            f"to {score_text(metric, metric.compute(fix._evidence.after))}"
            for metric in (METRICS[name] for name in names if name in METRICS)
        ]
        notes.append(f"For {label!r}, {in_words(steps)}.")
    if fix.metric == "cost" and not objective.has_costs and objective.threshold is not None:
        notes.append(
            f"The costs are those that the threshold implies: {1 - objective.threshold:g} for a "
            f"miss, and {objective.threshold:g} for a false alarm."
        )
    if not model.own_answers and model.has_probabilities_:
        notes.append('"keep" is the old probabilities under the threshold or costs that you gave.')
    return notes


def _note_on_labels(fix: Correction) -> str:
    gain = fix._tripling
    if gain is None or fix.more_labels_help is None:
        return "These rows are too few to tell whether more labels would help."
    step = f"going from {fix._n_rows // 3:,} to {fix._n_rows:,} labels cut the log loss by"
    if fix.more_labels_help:
        return f"More labels should help: {step} {gain.mean:.3f}."
    return f"More labels would add little: {step} at most {max(gain.high, 0):.3f}."
