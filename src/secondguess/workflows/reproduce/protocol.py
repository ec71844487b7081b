"""The paper's exact protocol. Its oddities belong to the reproduction alone, so they live here."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.folds import Fold
from secondguess.core.weka_folds import WekaKFold
from secondguess.ensembles.rectifier.rank_labels import rank_examples
from secondguess.evaluation.experiments.problem import Problem, encode_sample
from secondguess.io.reading import read_table
from secondguess.model_text.making import make_model
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.table.binning import equal_width_binning
from secondguess.table.examples import Examples
from secondguess.table.imputer import fill_missing, typical_cells
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.reproduce.logistic import WekaLogistic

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
        """Each model's answers for the fold's test rows."""
        train = self.problem.examples.take(self.fold.train)
        test = self.problem.examples.table.take(self.fold.test)
        first = self.models[0].split("+")[0]
        assorter = _fit(first, train)
        on_test = _probabilities(assorter, test)
        answers = {first: on_test.argmax(axis=1)}
        if pairs := [model for model in self.models if model != first]:
            on_train = _probabilities(assorter, train.table)
            ranked, order = rank_examples(train, _least_first(on_train)), _least_first(on_test)
            appended = ranked.with_table(_append(train.table, on_train)), _append(test, on_test)
            for pair in pairs:
                examples, table = appended if pair.endswith("+append") else (ranked, test)
                ranks = _probabilities(_fit(pair.split("+")[1], examples), table).argmax(axis=1)
                answers[pair] = order[np.arange(len(test)), ranks]
        return {model: answers[model].astype(np.int32) for model in self.models}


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
    """The assorter's answer goes in as a number, its declared position, and not as a word."""
    return table.with_columns([Column("assorter's answer")], probabilities.argmax(axis=1))
