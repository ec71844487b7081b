"""What each option of the rectifier is worth, and whether stacking would do as well.

    python -m benchmarks.ablation

On the paper's 33 tables, unprocessed, on Weka's folds. Each assorter is cross-fitted once in each
fold, and every variant reuses that. Tables are cached as in ``benchmarks.suite``.
"""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import secondguess as sg
from benchmarks.caching import MODELS, remembered, result_path, source_digest
from benchmarks.tables import paper_tables, uci_table
from secondguess.core.scoring.metrics import Predictions, accuracy, log_loss
from secondguess.core.splitting.crossfit import CrossFittingClassifier, fit_with_held_out
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.auto.pool import Pool
from secondguess.evaluation.significance import corrected_t_test, verdict
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table

ASSORTERS = {name: sg.make_model(name) for name in ["nb", "tan", "aode", "logistic", "forest"]}
ASSORTERS["pool"] = Pool()
# Every variant is run on these assorters; on the others, the defaults alone.
STUDIED = ["nb", "forest", "pool"]
OPTIONS: dict[str, dict[str, Any]] = {
    "cv=None": {"cv": None},
    "append=None": {"append": None},
    "append=class": {"append": "class"},
    "labels=refined": {"labels": "refined"},
    "blend=1": {"blend": 1},
    "guard=False": {"guard": False},
    "as published": {"cv": None, "append": None, "blend": 1, "guard": False},
}
# From more bias to less, and the reverse.
CHAINS = ["nb+logistic+c45+knn", "nb+knn+c45+logistic", "nb+aode+c45", "c45+aode+nb"]


class Replay(CrossFittingClassifier):
    """An assorter that has been cross-fitted already, and answers from memory."""

    def __sklearn_clone__(self) -> "Replay":
        return self

    def record(self, model: Any, training: Examples, test: Examples) -> "Replay":
        fitted, self._held_out = fit_with_held_out(model, training, inner_folds(training, 5, 0))
        self._answers = {
            len(rows): fitted._outputs_encoded(rows.table) for rows in (training, test)
        }
        return self._fit_encoded(training)

    def _fit(self, examples: Examples) -> None:
        pass

    def _fit_folds(self, examples: Examples, folds: Folds) -> np.ndarray:
        return self._held_out

    def _proba(self, table: Any) -> np.ndarray:
        return self._answers[len(table)]


def variants(training: Examples, test: Examples) -> Iterator[tuple[str, str, Any]]:
    for name, model in ASSORTERS.items():
        assorter = Replay().record(model, training, test)
        yield name, "alone", assorter
        yield name, "+c45", sg.AssorterRectifierClassifier(assorter)
        if name in STUDIED:
            for label, options in OPTIONS.items():
                yield name, label, sg.AssorterRectifierClassifier(assorter, **options)
            for label, final in [("c45", sg.C45Classifier()), ("logistic", None)]:
                stack = sg.StackingClassifier([assorter], final, passthrough=final is not None)
                yield name, f"stacked by {label}", stack
    for text in CHAINS:
        yield "chain", text, sg.make_model(text)


def fold_scores(name: str, seed: int) -> Iterator[tuple[str, str, int, float, float]]:
    X, y = uci_table(name)
    examples = label_table(encode(X), y)
    for fold, parts in enumerate(sg.WekaKFold(random_state=seed).split(X, y)):
        training, test = map(examples.take, parts)
        for assorter, variant, model in variants(training, test):
            found = clone(model)._fit_encoded(training)._outputs_encoded(test.table)
            scored = Predictions(test.y, found.argmax(axis=1), found, test.weights)
            yield assorter, variant, fold, 100 * accuracy(scored), log_loss(scored)


def table_scores(name: str, seed: int) -> pd.DataFrame:
    path = result_path("ablation", name, seed, source_digest(*MODELS))
    rows = remembered(path, lambda: list(fold_scores(name, seed)))
    columns = ["assorter", "variant", "fold", "accuracy", "log_loss"]
    return pd.DataFrame(rows, columns=columns).assign(dataset=name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the folds")
    seed, parts = parser.parse_args().seed, []
    for name in paper_tables():
        print(name, end=" ", file=sys.stderr, flush=True)
        parts.append(table_scores(name, seed))
    print(file=sys.stderr)
    scores = pd.concat(parts)

    alone = scores[scores["variant"] == "alone"].drop(columns="variant")
    paired = scores.merge(alone, on=["dataset", "assorter", "fold"], suffixes=("", "_alone"))
    gains = paired.assign(gain=paired["accuracy"] - paired["accuracy_alone"])
    verdicts = gains.groupby(["assorter", "variant", "dataset"])["gain"].agg(
        lambda gain: verdict(gain.mean(), corrected_t_test(gain, 1 / 9))
    )
    summary = scores.groupby(["assorter", "variant"], sort=False)[["accuracy", "log_loss"]].mean()
    for label, sign in [("tables better", 1), ("tables worse", -1)]:
        summary[label] = (verdicts == sign).groupby(["assorter", "variant"]).sum().astype("Int64")
    print(summary.round({"accuracy": 2, "log_loss": 3}).to_string())


if __name__ == "__main__":
    main()
