"""The report on a comparison over many tables."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.numbers import in_words, marks_note, p_clause, p_value_text, score_text
from secondguess.runtime.errors import counted
from secondguess.workflows.compare.document import leaders_have, score_cells
from secondguess.workflows.compare.plots import ranks_picture

if TYPE_CHECKING:
    from secondguess.workflows.compare.ranking import Ranking
    from secondguess.workflows.compare.result import Comparison


def ranking_document(ranking: Ranking) -> Document:
    n_models = len(ranking.mean_ranks)
    evidence: list[Part] = [_tables(ranking)]
    if n_models > 1:
        evidence[:0] = [_standings(ranking), ranks_picture(ranking)]
    if n_models > 2:
        evidence.append(_pairs(ranking))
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


def _pairs(ranking: Ranking) -> Grid:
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
