"""The report on an evaluation."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.core.metrics import METRICS
from secondguess.evaluation.intervals import CONFIDENCE
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import UNDEFINED, score_text
from secondguess.report.plots.confusion import confusion_picture
from secondguess.report.plots.curves import (
    calibration_picture,
    precision_recall_picture,
    roc_picture,
)
from secondguess.runtime.errors import counted

if TYPE_CHECKING:
    from secondguess.workflows.evaluate.result import Evaluation

_OF_A_CLASS = [METRICS[name] for name in ("precision", "recall", "f1", "auc")]
# A wider confusion matrix does not fit a terminal, so its largest entries are listed instead.
_WIDEST_MATRIX = 10
_MISTAKES_SHOWN = 15
# Nor do more characters of names than this, so the columns are then numbered.
_WIDEST_HEADER = 56


def evaluation_document(evaluation: Evaluation) -> Document:
    classes, of_classes = evaluation.target.values, _of_classes(evaluation)
    curves = (roc_picture, precision_recall_picture, calibration_picture)
    evidence: list[Part] = [
        _scores_grid(evaluation),
        _classes_grid(of_classes),
        _confusion_grid(evaluation),
        confusion_picture(evaluation.exact, classes),
    ]
    if np.count_nonzero(evaluation.class_totals) > 1:
        evidence += [picture(evaluation.curves, classes) for picture in curves]
    records = pd.DataFrame(
        {"metric": metric.name} | vars(estimate)
        for metric, estimate in evaluation.estimates.items()
    )
    facts = {
        "rows": evaluation.n_rows,
        "classes": json_records(of_classes),
        "confusion": {
            "classes": list(map(str, classes)),
            "true_by_answered": evaluation.exact.confusion.tolist(),
        },
    }
    return Document(_finding(evaluation), evidence, _notes(evaluation), records, facts)


def _finding(evaluation: Evaluation) -> str:
    accuracy, totals = evaluation.estimates[METRICS["accuracy"]], evaluation.class_totals
    flattered = " The model was trained on these rows, so that flatters it."
    return (
        f"The model is right on {accuracy.score:.1%} of {counted(evaluation.n_rows, 'row')} "
        f"({accuracy.low:.1%} to {accuracy.high:.1%}), where always answering "
        f"{evaluation.target.values[totals.argmax()]!r} gives {totals.max() / totals.sum():.1%}."
        + (flattered if evaluation.trained_share > 0.5 else "")
    )


def _scores_grid(evaluation: Evaluation) -> Grid:
    rows = []
    for metric, estimate in evaluation.estimates.items():
        score, low, high = (score_text(metric, figure) for figure in vars(estimate).values())
        interval = "" if UNDEFINED in (low, high) else f"{low} to {high}"
        rows.append([Cell(metric.title), Cell(score, "strong"), Cell(interval, "faint")])
    return Grid(["", "score", f"{CONFIDENCE:.0%} interval"], rows)


def _of_classes(evaluation: Evaluation) -> pd.DataFrame:
    def figures(code: int) -> dict[str, float]:
        exact, curves = (replace(p, positive=code) for p in (evaluation.exact, evaluation.curves))
        return {m.name: m.compute(curves if m.name == "auc" else exact) for m in _OF_A_CLASS}

    totals = evaluation.class_totals
    return pd.DataFrame(
        {"class": evaluation.target.spell(code), "rows": totals[code]} | figures(code)
        for code in np.flatnonzero(totals).tolist()
    )


def _classes_grid(of_classes: pd.DataFrame) -> Grid:
    rows = [
        [Cell(row["class"]), Cell(_amount(row["rows"]))]
        + [Cell(score_text(metric, row[metric.name])) for metric in _OF_A_CLASS]
        for row in of_classes.to_dict("records")
    ]
    return Grid(["class", "rows", *(metric.title for metric in _OF_A_CLASS)], rows, "By class")


def _confusion_grid(evaluation: Evaluation) -> Grid:
    confusion, spell = evaluation.exact.confusion, evaluation.target.spell
    shown = np.flatnonzero(confusion.any(axis=0) | confusion.any(axis=1)).tolist()
    if len(shown) > _WIDEST_MATRIX:
        mistakes = confusion - np.diag(confusion.diagonal())
        largest = np.argsort(-mistakes, axis=None, kind="stable")[:_MISTAKES_SHOWN]
        rows = [
            [Cell(spell(truth)), Cell(spell(answer)), Cell(_amount(mistakes[truth, answer]))]
            for truth, answer in (divmod(int(place), len(mistakes)) for place in largest)
            if mistakes[truth, answer]
        ]
        return Grid(["true class", "answer", "rows"], rows, "The commonest mistakes", n_labels=2)
    labels = header = list(map(spell, shown))
    if sum(map(len, labels)) > _WIDEST_HEADER:
        header = [f"({number})" for number in range(1, len(shown) + 1)]
        labels = [f"{number} {label}" for number, label in zip(header, labels, strict=True)]
    rows = [
        [Cell(label)]
        + [Cell(_amount(confusion[truth, x]), "strong" if x == truth else "plain") for x in shown]
        for truth, label in zip(shown, labels, strict=True)
    ]
    return Grid(["true class", *header], rows, "Answers for each true class")


def _amount(weight: float) -> str:
    return f"{weight:,.0f}" if float(weight).is_integer() else f"{weight:,.1f}"


def _notes(evaluation: Evaluation) -> list[str]:
    notes = []
    if share := evaluation.trained_share:
        notes.append(
            f"Warning: the model was trained on about {share:.0%} of these rows. "
            "Score it on rows that it has not seen."
        )
    if (positive := evaluation.exact.positive) is None:
        notes.append("Precision, recall, F1 and AUC are means over the classes, counted equally.")
    else:
        label = evaluation.target.values[positive]
        notes.append(f"Precision, recall, F1 and AUC are those of {label!r}.")
    if evaluation.threshold is not None:
        notes.append(f"The model's own threshold, {evaluation.threshold:g}, gave the answers.")
    if (n_sampled := len(evaluation.curves.truth)) < evaluation.n_rows:
        notes.append(f"AUC and the curves come from a random {counted(n_sampled, 'row')}.")
    return notes
