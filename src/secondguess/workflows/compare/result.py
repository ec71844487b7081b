"""The result of comparing models on one table."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.folds import deal_folds
from secondguess.core.metrics import Metric, Predictions
from secondguess.core.objective import Objective
from secondguess.evaluation.experiments.failures import Failure
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.significance import corrected_t_test, fold_overlap
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.errors import OptionError, listing
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.workflows.compare.document import comparison_document

# A single test table is cut into at most this many parts, to see how its scores vary.
TEST_PARTS = 20


class Entry(NamedTuple):
    """One model's results, fold by fold."""

    predictions: list[Predictions]
    fit_seconds: list[float]


class Comparison(Result):
    """What ``compare`` found. Print it, or take its figures as frames.

    Attributes
    ----------
    best : str
        The model with the best mean of the first metric that was named, or else of the objective's.
    baseline : str
        The model that the others are tested against.
    fold_scores : DataFrame
        A row for each model and fold, with the metrics and ``fit_seconds``.
    failures : list
        The ``model`` and ``message`` of each model that could not be scored, and so is left out.
    """

    def __init__(
        self,
        problem: Problem,
        entries: dict[str, Entry],
        metrics: list[Metric],
        baseline: str,
        failures: list[Failure],
        objective: Objective,
        leading: list[Metric],
    ) -> None:
        self.failures = failures
        self._problem = problem
        self._entries = entries
        self._objective = objective
        # Frames have ``metrics`` first. People are shown any that lead, and accuracy.
        self._metrics = list(dict.fromkeys([*leading, metrics[0]])) if leading else metrics
        self._first, self._added = metrics, [x for x in leading if x not in metrics]
        self.baseline = baseline if baseline in entries else next(iter(entries))
        self.fold_scores = pd.DataFrame(
            {"model": name, "fold": fold, **_scores(self._first, predictions)}
            | {"fit_seconds": seconds, **_scores(self._added, predictions)}
            for name, entry in entries.items()
            for fold, (predictions, seconds) in enumerate(zip(*entry, strict=True))
        )

    @property
    def best(self) -> str:
        metric = self._metrics[0]
        means = self.fold_scores.groupby("model", sort=False)[metric.name].mean()
        return str(metric.merit(means).round(12).fillna(-np.inf).idxmax())

    def to_frame(self) -> pd.DataFrame:
        """A row a model: each metric's mean over folds, with its ``_sd`` and its ``_p`` value
        against the baseline; and the median ``fit_seconds``.
        """
        by_model = self.fold_scores.groupby("model", sort=False)

        def figures(metrics: list[Metric]) -> Iterator[tuple[str, pd.Series]]:
            for metric in metrics:
                yield metric.name, by_model[metric.name].mean()
                yield f"{metric.name}_sd", by_model[metric.name].std()
                yield f"{metric.name}_p", self._p_values(metric)

        seconds = "fit_seconds", by_model["fit_seconds"].median()
        columns = dict([*figures(self._first), seconds, *figures(self._added)])
        return pd.DataFrame(columns, index=pd.Index(self._entries, name="model")).reset_index()

    def predictions(self, model: str) -> pd.DataFrame:
        """A model's answer for each row, from the fold that did not train on it.

        The columns are ``row`` (its position in the input), ``fold``, ``truth``, ``predicted``,
        and a probability ``p(class)`` for any classes. With repeats, a row is there once for each.
        """
        if model not in self._entries:
            raise OptionError(f"The models compared are {listing(self._entries)}, not {model!r}.")
        target = self._problem.tested.target
        columns = (
            *(replace(target, name=name, declared=False) for name in ("truth", "predicted")),
            *(Column(f"p({label})") for label in target.values),
        )
        parts = self._entries[model].predictions
        cells = np.vstack([np.column_stack([p.truth, p.answers, p.probabilities]) for p in parts])
        frame = Table(Schema(columns), cells[:, : len(columns)]).to_frame()
        tests = [fold.test for fold in self._problem.folds]
        frame.insert(0, "row", self._problem.rows[np.concatenate(tests)])
        frame.insert(1, "fold", np.repeat(np.arange(len(tests)), list(map(len, tests))))
        return frame.sort_values(["row", "fold"], ignore_index=True)

    def _p_values(self, metric: Metric) -> pd.Series:
        folds = self._problem.folds
        # Parts of one test table are independent of each other, so they need no correction.
        overlap = fold_overlap(folds) if len(folds) > 1 else 0
        scores = self._paired_scores
        reference = scores[self.baseline][metric.name]
        unit = (metric.has_units and reference.mean()) or 1
        return pd.Series(
            {
                name: corrected_t_test((scores[name][metric.name] - reference) / unit, overlap)
                for name in self._entries
                if name != self.baseline
            },
            dtype=float,
        )

    @cached_property
    def _paired_scores(self) -> dict[str, pd.DataFrame]:
        """Each model's scores on each fold, or on each part of a single fold."""
        if len(self._problem.folds) > 1:
            by_model = self.fold_scores.groupby("model")
            return {str(name): scores.set_index("fold") for name, scores in by_model}
        (fold,) = self._problem.folds
        part_of = deal_folds(self._problem.tested.take(fold.test).strata, TEST_PARTS, 0)
        return {
            name: pd.DataFrame(
                _scores(self._first + self._added, entry.predictions[0].take(part_of == part))
                for part in np.unique(part_of)
            )
            for name, entry in self._entries.items()
        }

    def _document(self) -> Document:
        return comparison_document(self)


def _scores(metrics: list[Metric], predictions: Predictions) -> dict[str, float]:
    return {metric.name: metric.compute(predictions) for metric in metrics}
