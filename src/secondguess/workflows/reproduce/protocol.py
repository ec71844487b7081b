"""The paper's exact protocol, tables and figures. Its oddities belong to the reproduction alone.

With next to no penalty, many of the paper's tables are separable, and the predictions depend on the
optimiser's path and not on the optimum. So this takes Weka's: plain BFGS from zero slopes, on
standardised columns, with the last declared class fixed at a score of 0.
"""

import re
import tomllib
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.linalg.blas import dsymv, dsyr2
from scipy.special import softmax

from secondguess.core.classifier import TableClassifier
from secondguess.core.splitting.folds import Fold
from secondguess.core.splitting.weka_folds import WekaKFold
from secondguess.ensembles.rectifier.ranks import rank_examples
from secondguess.evaluation.experiments.problem import Problem, encode_sample
from secondguess.io.reading import read_table
from secondguess.model_text.making import make_model
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.table.binning import equal_width_binning
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.imputer import fill_missing, typical_cells
from secondguess.table.schema import Column
from secondguess.table.table import Table

_RIDGE = 1e-8
_LEAST_PROGRESS = 1e-9
_MOST_STEPS = 2000


class WekaLogistic(TableClassifier):
    """For the reproduction alone, whose rows all weigh 1."""

    def _fit(self, examples: Examples) -> None:
        self.design_ = fit_design(examples.table, examples.weights, mark_missing=False)
        coded = self.design_.dense(examples.table)
        deviations = coded.std(axis=0, ddof=1)
        self.means_, self.deviations_ = coded.mean(axis=0), np.where(deviations > 0, deviations, 1)
        matrix, totals = self._matrix(examples.table), examples.class_totals
        truths = np.eye(len(totals))[:, examples.y]
        weights = self.weights_ = np.zeros((len(totals), matrix.shape[1]))
        weights[:, 0] = np.log((totals + 1) / (totals[-1] + 1))

        def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
            weights[:-1] = point.reshape(-1, matrix.shape[1])
            scores, slopes = weights @ matrix.T, weights[:, 1:]
            scores -= scores.max(axis=0)
            odds = np.exp(scores)
            sums = odds.sum(axis=0)
            gradient = (odds / sums - truths) @ matrix
            gradient[:, 1:] += 2 * _RIDGE * slopes
            loss = np.log(sums).sum() - np.vdot(scores, truths) + _RIDGE * np.square(slopes).sum()
            return loss, gradient[:-1].ravel()

        weights[:-1] = _bfgs(loss_and_gradient, weights[:-1].flatten()).reshape(-1, matrix.shape[1])

    def _matrix(self, table: Table) -> Floats:
        standardised = (self.design_.dense(table) - self.means_) / self.deviations_
        return np.column_stack([np.ones(len(table)), standardised])

    def _proba(self, table: Table) -> Floats:
        return softmax(self._matrix(table) @ self.weights_.T, axis=1)


def _bfgs(function: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """SciPy's BFGS takes cubic time a step, and its L-BFGS rescales, which takes another path."""
    inverse_hessian = np.eye(len(point), order="F")
    loss, gradient = function(point)
    for _ in range(_MOST_STEPS):
        step = -dsymv(1.0, inverse_hessian, gradient)
        while (slope := gradient @ step) < -1e-12:
            new_loss, new_gradient = function(point + step)
            if new_loss <= loss + 1e-4 * slope:
                break
            # Back to the lowest point of the parabola through what is known.
            step *= np.clip(-slope / (2 * (new_loss - loss - slope)), 0.1, 0.5)
        else:
            break
        point, change, progress = point + step, new_gradient - gradient, loss - new_loss
        loss, gradient = new_loss, new_gradient
        if progress < _LEAST_PROGRESS:
            break
        if (curvature := step @ change) > 0:
            moved = dsymv(1.0, inverse_hessian, change)
            partner = ((1 + change @ moved / curvature) / 2 * step - moved) / curvature
            inverse_hessian = dsyr2(1.0, step, partner, a=inverse_hessian, overwrite_a=True)
    return point


# Weka's learners at their defaults, as model text. Its logistic regression has a class of its own.
LEARNERS = {
    "nb": "nb(alpha=1)",
    "tan": "tan(criterion=bayes, alpha=0.5, backoff=0, missing=fill)",
    "aode": "aode(alpha=1, backoff=0, missing=skip)",
    "1nn": "knn(n_neighbors=1, ties=first, weights=uniform)",
    "5nn": "knn(n_neighbors=5, ties=all, weights=uniform)",
    "c45": "c45",
    "svm": "svm(kernel=linear, C=1, scale=range, missing=fill, probabilities=votes)",
}
IDENTIFIERS = {"zoo": "animal", "splice": "Instance_name", "colic.orig": "Hospital Number"}


def paper_problem(name: str, path: Path) -> Problem:
    """Imputing and binning use the whole table, so test rows shape the bins."""
    frame = read_table(path)
    frame = frame.drop(columns=IDENTIFIERS.get(name, []), errors="ignore")
    try:
        sample = encode_sample(frame.iloc[:, :-1], frame.iloc[:, -1])
        examples = sample.examples
        filled = fill_missing(examples.table, typical_cells(examples.table, examples.weights))
        examples = examples.with_table(equal_width_binning(filled, 10).apply(filled))
        splits = WekaKFold(10, random_state=1).split(examples.table.cells, examples.y)
        folds = [Fold(*split) for split in splits]
    except DataError as error:
        raise DataError(f"{path}: {error}") from None
    return Problem(examples, examples, sample.rows, folds, "Weka's 10 folds, with seed 1")


@dataclass(frozen=True, eq=False)
class Family:
    """A unit of work: on one fold, the models that start with the same learner, fitted once."""

    problem: Problem
    fold: Fold
    models: list[str]

    def run(self) -> dict[str, Codes]:
        """Each model's predictions for the fold's test rows."""
        train = self.problem.examples.take(self.fold.train)
        test = self.problem.examples.table.take(self.fold.test)
        first = self.models[0].split("+")[0]
        assorter = _fit(first, train)
        on_test = _probabilities(assorter, test)
        predicted = {first: on_test.argmax(axis=1)}
        if pairs := [model for model in self.models if model != first]:
            on_train = _probabilities(assorter, train.table)
            ranked, order = rank_examples(train, _least_first(on_train)), _least_first(on_test)
            appended = ranked.with_table(_append(train.table, on_train)), _append(test, on_test)
            for pair in pairs:
                examples, table = appended if pair.endswith("+append") else (ranked, test)
                ranks = _probabilities(_fit(pair.split("+")[1], examples), table).argmax(axis=1)
                predicted[pair] = order[np.arange(len(test)), ranks]
        return {model: predicted[model].astype(np.int32) for model in self.models}


def _fit(learner: str, examples: Examples) -> TableClassifier:
    model = WekaLogistic() if learner == "logistic" else make_model(LEARNERS[learner])
    return model._fit_encoded(examples)


def _probabilities(model: TableClassifier, table: Table) -> Floats:
    """Over all declared classes: in Weka, one that training lacked still takes a rank."""
    with single_threaded_blas():
        return model._proba(table)


def _least_first(probabilities: Floats) -> Indices:
    """So a rectifier's tied vote, which goes to the first rank, favours the less probable class."""
    return np.argsort(probabilities, axis=1, kind="stable")


def _append(table: Table, probabilities: Floats) -> Table:
    """The assorter's prediction goes in as a number, its declared position, and not as a word."""
    return table.with_columns([Column("assorter's prediction")], probabilities.argmax(axis=1))


_FIGURES = tomllib.loads(files(__package__).joinpath("published.toml").read_text(encoding="utf-8"))

ASSORTERS = ("nb", "tan", "aode", "logistic")
RECTIFIERS = ("1nn", "5nn", "c45", "svm")
BEST_PAIR = "aode+c45+append"

# Table 1: each model's mean over all tables.
MEANS: dict[str, float] = _FIGURES["means"]
# Table 2: a row a table, and a column for the best pair and each learner.
BY_TABLE = pd.DataFrame.from_dict(_FIGURES["tables"], orient="index", columns=_FIGURES["columns"])


WHERE_TO_GET = (
    "They are ARFF files in datasets-UCI.jar (a zip archive), which Weka links to from "
    "https://waikato.github.io/weka-wiki/datasets/"
)


def find_tables(folder: Path) -> dict[str, Path]:
    """The file of each of the paper's tables that is there, in the paper's order."""
    if not folder.is_dir():
        raise DataError(
            f"{folder} is not a folder. Give the folder of the paper's tables. {WHERE_TO_GET}"
        )
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".arff")
    present = {_loose(path.stem): path for path in paths}
    found = {name: present[_loose(name)] for name in BY_TABLE.index if _loose(name) in present}
    missing = [name for name in BY_TABLE.index if name not in found]
    if not found:
        raise DataError(
            f"{folder} has none of the paper's {len(missing)} tables, such as iris.arff. "
            f"{WHERE_TO_GET}"
        )
    if missing:
        notice(
            f"{folder} lacks {len(missing)} of the paper's {counted(len(BY_TABLE), 'table')}: "
            f"{', '.join(missing)}. {WHERE_TO_GET}"
        )
    return found


def _loose(name: str) -> str:
    """Copies of the files differ in letter case and in the signs between words."""
    return re.sub(r"[-._ ]", "", name.casefold())
