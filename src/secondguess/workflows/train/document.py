"""The report on a training run."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.core.metrics import METRICS, Predictions
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.report.document import Cell, Document, Grid, Listing, Part
from secondguess.report.numbers import score_text
from secondguess.runtime.errors import counted

if TYPE_CHECKING:
    from secondguess.workflows.train.result import Training


def training_document(training: Training) -> Document:
    held_out, target, decision = (
        training.held_out,
        training.model.target_,
        training.model._objective,
    )
    names = ["accuracy", "balanced_accuracy", "log_loss"]
    names += ["f1"] if held_out.positive is None else ["precision", "recall", "f1", "auc"]
    metrics = [METRICS[name] for name in names]
    metrics += [x for x in METRICS.values() if x == training.chosen_for and x not in metrics]
    if decision is not None and decision.costs is not None:
        metrics.append(decision.lead)
    baseline = _always_commonest(training)
    records = pd.DataFrame(
        {"metric": m.name, "expected": m.compute(held_out), "baseline": m.compute(baseline)}
        for m in metrics
    )
    commonest = target.values[baseline.answers[0]]
    rows = [
        [Cell(m.title), Cell(score_text(m, ours), "strong"), Cell(score_text(m, theirs), "faint")]
        for m, ours, theirs in zip(metrics, records["expected"], records["baseline"], strict=True)
    ]
    evidence: list[Part] = [Grid(["", training.name, "majority class"], rows)]
    if isinstance(auto := training.model.estimator_, AutoClassifier):
        evidence.append(Listing(auto.ensemble_.assorter_.describe()))
    finding = (
        f"Expect {records['expected'][0]:.1%} accuracy on new rows, where always answering "
        f"{commonest!r} gives {records['baseline'][0]:.1%}."
    ) + ("" if training.path is None else f" The model is in {training.path}.")
    facts = {
        "model": training.name,
        "path": training.path,
        "rows": len(training.examples),
        "threshold": decision and decision.threshold,
        "leaks": [leak.column for leak in training.leaks],
    }
    return Document(finding, evidence, _notes(training) + training.remarks, records, facts)


def _always_commonest(training: Training) -> Predictions:
    totals, n_rows = training.examples.class_totals, len(training.examples)
    return replace(
        training.held_out,
        answers=np.full(n_rows, totals.argmax(), np.int32),
        probabilities=np.broadcast_to(totals / totals.sum(), (n_rows, len(totals))),
    )


def _notes(training: Training) -> list[str]:
    target, decision = training.model.target_, training.model._objective
    notes = [f"Scores are out of fold, on {counted(len(training.examples), 'row')}."]
    if (positive := training.held_out.positive) is not None:
        notes.append(f"Precision, recall, F1 and AUC are those of {target.values[positive]!r}.")
    if decision is not None and decision.threshold is not None:
        chosen = training.chosen_for
        notes.append(
            f"The model answers {target.values[decision.positive]!r} from a probability of "
            f"{decision.threshold:g}{f', which gave the best {chosen.title}' if chosen else ''}."
        )
    if training.leaks:
        notes.append("The scores will not hold if a column gives the target away: see the warning.")
    return notes
