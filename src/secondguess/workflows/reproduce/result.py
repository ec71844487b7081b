"""The result of running the paper's experiment."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from secondguess.evaluation.experiments.failures import Failure
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.significance import corrected_t_test, fold_overlap, verdict
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Codes, Floats
from secondguess.workflows.reproduce.document import reproduction_document
from secondguess.workflows.reproduce.published import BEST_PAIR


@dataclass(frozen=True, eq=False)
class TableRun:
    """Each model's answers on one table, fold by fold. ``stem`` is the name of its file."""

    stem: str
    problem: Problem
    answers: dict[str, list[Codes]]

    def accuracies(self, model: str) -> Floats:
        """In percent, a figure a fold."""
        y, folds = self.problem.examples.y, self.problem.folds
        pairs = zip(folds, self.answers[model], strict=True)
        return np.array([100 * np.mean(answers == y[fold.test]) for fold, answers in pairs])

    def verdict(self, model: str, baseline: str) -> int:
        gains = self.accuracies(model) - self.accuracies(baseline)
        return verdict(gains.mean(), corrected_t_test(gains, fold_overlap(self.problem.folds)))

    def predictions(self, model: str) -> Codes:
        """Each row's answer, in the file's order."""
        rows = np.concatenate([fold.test for fold in self.problem.folds])
        return np.concatenate(self.answers[model])[np.argsort(rows)]


class Reproduction(Result):
    """What ``reproduce`` found.

    Attributes
    ----------
    accuracy : DataFrame
        In percent, with a row for each table, under the paper's name, and a column for each model.
    failures : list
        The ``model``, ``table`` and ``message`` of each failure.
    """

    def __init__(
        self, models: list[str], runs: dict[str, TableRun], failures: list[Failure]
    ) -> None:
        self._runs, self.failures = runs, failures
        self._baseline = BEST_PAIR if BEST_PAIR in models else models[0]
        self.accuracy = pd.DataFrame(
            [[run.accuracies(model).mean() for model in models] for run in runs.values()],
            index=list(runs),
            columns=models,
        )

    def to_frame(self) -> pd.DataFrame:
        """A row a result: ``dataset``, ``model`` and ``accuracy`` in percent."""
        by_stem = self.accuracy.rename(index=lambda name: self._runs[name].stem)
        return by_stem.stack().rename_axis(["dataset", "model"]).reset_index(name="accuracy")

    def _document(self) -> Document:
        return reproduction_document(self)
