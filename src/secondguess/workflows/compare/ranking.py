"""The result of comparing models over many tables, with its report and its diagram."""

from __future__ import annotations

from itertools import combinations
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Metric
from secondguess.evaluation.experiments.trials import Failure
from secondguess.evaluation.significance import (
    SIGNIFICANCE_LEVEL,
    friedman_test,
    holm,
    wilcoxon_test,
)
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words, marks_note, p_clause, p_value_text, score_text
from secondguess.report.plots import style
from secondguess.report.plots.style import labels
from secondguess.report.result import Result
from secondguess.runtime.errors import counted
from secondguess.workflows.compare.result import Comparison, leaders_have, score_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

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


def ranking_document(ranking: Ranking) -> Document:
    n_models = len(ranking.mean_ranks)
    evidence: list[Part] = [_tables(ranking)]
    if n_models > 1:
        evidence[:0] = [_standings(ranking), ranks_picture(ranking)]
    if n_models > 2:
        evidence.append(_pairs_grid(ranking))
    facts = {
        "best": ranking.best,
        "baseline": ranking.baseline,
        "mean_ranks": ranking.mean_ranks.to_dict(),
        "friedman": {"statistic": ranking.friedman_statistic, "p": ranking.friedman_p},
        "pairs": json_records(ranking.pairs),
        "failures": [failure._asdict() for failure in ranking.failures],
    }
    return Document(_finding(ranking), evidence, _notes(ranking), ranking.to_frame(), facts)


def _finding(ranking: Ranking) -> str:
    metric, ranks, best = ranking._metric, ranking.mean_ranks, ranking.best
    over = f"Over {counted(len(ranking.scores), 'table')}"
    if len(ranks) == 1:
        name, means = _means(ranking)
        return f"{over}, the {name} of {best} is {score_text(metric, means[best])}."
    leaders = list(ranks.index[ranks == ranks[best]])
    lead = (
        f"{over}, {leaders_have(leaders)} the best mean rank by {metric.title}, {ranks[best]:.2f}"
    )
    beaten = [
        other
        for other in ranks.index
        if all(_verdict(ranking, leader, other) > 0 for leader in leaders)
    ]
    if not beaten:
        return f"{lead}, but every lead may be chance."
    others = "every other model" if len(beaten) == len(ranks) - len(leaders) > 1 else None
    return f"{lead}, significantly better than {others or in_words(beaten)}."


def _verdict(ranking: Ranking, model: str, other: str) -> int:
    """The direction is that of the signed ranks, as the test's is."""
    if not ranking._differ(model, other):
        return 0
    merits = ranking._metric.merit(ranking.scores)
    leads = merits[model] - merits[other]
    return int(np.sign((np.sign(leads) * leads.abs().rank()).sum()))


def _means(ranking: Ranking) -> tuple[str, pd.Series]:
    """A heading, and each model's mean. Errors in different units can only be multiplied."""
    metric, scores = ranking._metric, ranking.scores.dropna()
    if metric.has_units:
        return f"geometric mean {metric.title}", np.exp(metric.sign * metric.merit(scores).mean())
    return f"mean {metric.title}", scores.mean()


def _standings(ranking: Ranking) -> Grid:
    metric, baseline = ranking._metric, ranking.baseline
    name, means = _means(ranking)
    rows = []
    for model, rank in ranking.mean_ranks.sort_values(kind="stable").items():
        emphasis: Any = "strong" if rank == ranking.mean_ranks.min() else "plain"
        against = [Cell("")] * 4
        if model != baseline:
            against = _pair_cells(ranking, model, baseline)
        score = Cell(score_text(metric, means[model]))
        rows.append([Cell(model), Cell(f"{rank:.2f}", emphasis), score, *against])
    header = ["model", "mean rank", name, "wins", "ties", "losses", "p"]
    return Grid(header, rows, f"Ranks, and each model against {baseline}")


def _pair_cells(ranking: Ranking, model: str, other: str) -> list[Cell]:
    pair = ranking._pair(model, other)
    counts = (Cell(str(pair[name])) for name in ("wins", "ties", "losses"))
    return [*counts, Cell(p_value_text(pair["p_holm"]), verdict=_verdict(ranking, model, other))]


def _pairs_grid(ranking: Ranking) -> Grid:
    order = list(ranking.mean_ranks.sort_values(kind="stable").index)
    rows = [
        [Cell("" if place else model), Cell(other), *_pair_cells(ranking, model, other)]
        for start, model in enumerate(order, 1)
        for place, other in enumerate(order[start:])
    ]
    return Grid(["model", "against", "wins", "ties", "losses", "p"], rows, "Every pair", 2)


def _tables(ranking: Ranking) -> Grid:
    metric, models = ranking._metric, list(ranking.scores.columns)

    def cells(comparison: Comparison) -> list[Cell]:
        scored = score_cells(comparison.to_frame().set_index("model"), metric, ranking.baseline)
        return [scored.get(model, Cell("failed", "faint")) for model in models]

    rows = [[Cell(name), *cells(found)] for name, found in ranking.comparisons.items()]
    return Grid(["table", *models], rows, f"The {metric.title} on each table")


def _notes(ranking: Ranking) -> list[str]:
    kinds = list(dict.fromkeys(c._problem.description for c in ranking.comparisons.values()))
    fewer = ", or as many as a small table allows" if len(kinds) > 1 else ""
    most = max(ranking.comparisons.values(), key=lambda found: len(found._problem.folds))
    notes = [f"Each table is scored on {most._problem.description}{fewer}."]
    n_tables, n_models = ranking.scores.shape
    if n_models > 1:
        differ = "differ" if ranking.friedman_p <= SIGNIFICANCE_LEVEL else "may all be equal"
        notes += [
            f"By the Friedman test, the models {differ}: χ² = {ranking.friedman_statistic:.2f} "
            f"on {counted(n_models - 1, 'degree')} of freedom, {p_clause(ranking.friedman_p)}.",
            "Wins, ties and losses count tables. p is from the Wilcoxon signed-rank test over the "
            "tables, with Holm's correction for all the pairs; a mark beside it means p ≤ "
            f"{SIGNIFICANCE_LEVEL}.",
            f"On each table, {marks_note(ranking.baseline)}",
        ]
        if ranking._metric.has_units:
            notes.append("The tables' units differ, so that test takes the ratios of the errors.")
        # The least p of the exact test is 2 / 2^tables.
        needed = int(np.ceil(np.log2(n_models * (n_models - 1) / SIGNIFICANCE_LEVEL)))
        if n_tables < needed:
            notes.append(
                f"With {n_models} models, it takes at least {needed} tables for any pair to differ "
                "significantly."
            )
    if ranking.failures:
        notes.append(
            "A model that failed ranks last on that table, which is left out of its pairs and of "
            "all the mean scores."
        )
    return [*notes, *map(str, ranking.failures)]


_LETTERS = 30
_LETTER_INCHES = 0.075
_SCALE_INCHES = 3.2
# In rows of names.
_BAR_SPACING = 0.45


def ranks_picture(ranking: Ranking) -> Picture:
    ranks, cliques = ranking.mean_ranks.sort_values(kind="stable"), ranking._cliques()
    names, last = labels(ranks.index, _LETTERS), max(len(ranks), 2)
    n_left = (len(ranks) + 1) // 2
    first_row = 0.9 + _BAR_SPACING * len(cliques)
    margin_inches = 0.7 + _LETTER_INCHES * max(map(len, names))
    per_inch = (last - 1) / _SCALE_INCHES

    def draw(ax: Axes) -> None:
        for place, (name, rank) in enumerate(zip(names, ranks, strict=True)):
            is_left = place < n_left
            row = first_row + (place if is_left else len(ranks) - 1 - place)
            end = 1 - 0.1 * per_inch if is_left else last + 0.1 * per_inch
            colour = style.ORANGE if rank == ranks.min() else style.BLUE
            ax.plot([rank, rank, end], [0, row, row], color=colour, linewidth=1.1)
            ax.scatter(rank, 0, 22, colour, zorder=4, clip_on=False)
            ax.annotate(
                f"{name} ({rank:.2f})",
                (end, row),
                (-4 if is_left else 4, 0),
                textcoords="offset points",
                ha="right" if is_left else "left",
                va="center",
                color=style.INK,
                size=style.FONT_SIZE,
            )
        for level, clique in enumerate(cliques, 1):
            ends = [ranks[clique[0]] - 0.04 * per_inch, ranks[clique[-1]] + 0.04 * per_inch]
            ax.plot(ends, [_BAR_SPACING * level] * 2, color=style.INK, linewidth=3.5, zorder=3)
        margin = margin_inches * per_inch
        ax.set(xlim=(1 - margin, last + margin), ylim=(first_row + n_left - 0.4, 0), yticks=[])
        ax.set_xticks(range(1, last + 1, 1 + last // 14))
        ax.set_xlabel("mean rank (1 is best)")
        ax.xaxis.set(ticks_position="top", label_position="top")
        ax.spines[:].set_visible(False)
        ax.spines["top"].set(visible=True, bounds=(1, last), color=style.MUTED)

    size = (_SCALE_INCHES + 2 * margin_inches, 0.9 + 0.27 * (first_row + n_left))
    caption = "A black bar joins models of which no two differ significantly."
    return Picture("Critical differences", draw, size, caption)
