"""The result of comparing models over many tables."""

from itertools import combinations

import numpy as np
import pandas as pd

from secondguess.core.metrics import Metric
from secondguess.evaluation.experiments.failures import Failure
from secondguess.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    friedman_test,
    holm,
    wilcoxon_test,
)
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.workflows.compare.ranking_document import ranking_document
from secondguess.workflows.compare.result import Comparison

# Scores that agree to this many decimals are tied.
_DECIMALS = 12


class Ranking(Result):
    """What ``compare`` found on many tables. Models are ranked by the first metric.

    Attributes
    ----------
    best, baseline : str
        The model with the best mean rank, and the one that wins and losses are counted against.
    scores : DataFrame
        The mean over folds, with a row a table and a column a model. NaN where a model failed.
    mean_ranks : Series
        1 is best. Tied models share their ranks, and one that failed comes last on that table.
    friedman_statistic, friedman_p : float
        The Friedman test of whether the models differ at all.
    pairs : DataFrame
        For each ``model`` and each ``other``: the tables that it ``wins``, ``ties`` and
        ``losses``, the Wilcoxon test's ``p``, and ``p_holm``, which allows for all the pairs.
    comparisons : dict
        Each table's own ``Comparison``.
    failures : list
        The ``model``, ``table`` and ``message`` of each failure.
    """

    def __init__(
        self,
        comparisons: dict[str, Comparison],
        models: list[str],
        metric: Metric,
        baseline: str,
        failures: list[Failure],
    ) -> None:
        self.comparisons, self.baseline, self.failures = comparisons, baseline, failures
        self._metric = metric
        means = [c.fold_scores.groupby("model")[metric.name].mean() for c in comparisons.values()]
        self.scores = pd.DataFrame(means, pd.Index(comparisons, name="table")).reindex(
            columns=pd.Index(models, name="model")
        )
        gains = metric.merit(self.scores)
        ranks = gains.round(_DECIMALS).rank(axis=1, ascending=False, na_option="bottom")
        self.mean_ranks = ranks.mean()
        self.best = str(self.mean_ranks.idxmin())
        self.friedman_statistic, self.friedman_p = friedman_test(ranks.to_numpy())
        self.pairs = _pairs(gains)

    def to_frame(self) -> pd.DataFrame:
        """A row for each ``table`` and ``model``, with the columns of ``Comparison.to_frame``."""
        frames = {name: comparison.to_frame() for name, comparison in self.comparisons.items()}
        return pd.concat(frames, names=["table"]).reset_index("table").reset_index(drop=True)

    def _differ(self, model: str, other: str) -> bool:
        return model != other and self._pair(model, other)["p_holm"] <= SIGNIFICANCE_LEVEL

    def _pair(self, model: str, other: str) -> pd.Series:
        return self.pairs[(self.pairs["model"] == model) & (self.pairs["other"] == other)].iloc[0]

    def _cliques(self) -> list[list[str]]:
        """The longest runs of models, in order of rank, of which no two differ significantly."""
        order = list(self.mean_ranks.sort_values(kind="stable").index)
        cliques, reached = [], 0
        for start in range(len(order)):
            stop = max(start + 1, reached)
            while stop < len(order) and not any(
                self._differ(model, order[stop]) for model in order[start:stop]
            ):
                stop += 1
            if stop > max(reached, start + 1):
                cliques.append(order[start:stop])
            reached = stop
        return cliques

    def _document(self) -> Document:
        return ranking_document(self)


def _pairs(gains: pd.DataFrame) -> pd.DataFrame:
    """Each pair, both ways round, on the tables where both have a score."""
    leads = {
        (model, other): (gains[model] - gains[other]).dropna().round(_DECIMALS).to_numpy()
        for model, other in combinations(gains, 2)
    }
    p_values = [wilcoxon_test(lead) for lead in leads.values()]
    rows = []
    for (names, lead), *tests in zip(leads.items(), p_values, holm(p_values), strict=True):
        counts = [int((np.sign(lead) == sign).sum()) for sign in (1, 0, -1)]
        rows += [(*names, *counts, *tests), (*names[::-1], *counts[::-1], *tests)]
    columns = ["model", "other", "wins", "ties", "losses", "p", "p_holm"]
    return pd.DataFrame(rows, columns=columns)
