"""The part of an evaluation's report that ``by`` adds."""

from __future__ import annotations

from typing import TYPE_CHECKING

from secondguess.core.metrics import Metric
from secondguess.evaluation.scores.subgroups import MIN_ROWS_FOR_GAP, RATES, gap_metrics
from secondguess.report.document import Cell, Grid, Part
from secondguess.report.numbers import UNDEFINED, score_text
from secondguess.report.scorecard import estimate_text

if TYPE_CHECKING:
    from secondguess.workflows.evaluate.result import Evaluation

# More figures with intervals do not fit a terminal side by side.
_A_GRID = 3


def subgroup_finding(evaluation: Evaluation) -> str:
    gaps, name = evaluation.gaps, evaluation._by_name
    if gaps is None or gaps.empty:
        return ""
    if (clear := gaps[gaps["low"] > 0]).empty:
        return f" No gap by {name!r} is beyond chance."
    widest = clear.loc[clear["gap"].idxmax()]
    metric = _gap_metrics(evaluation)[widest["metric"]]
    size = _gap_text(metric, widest["gap"]) + " points" * metric.is_share
    return (
        f" By {name!r}, the {metric.title} is {size} higher "
        f"for {str(widest['highest'])!r} than for {str(widest['lowest'])!r}."
    )


def _gap_metrics(evaluation: Evaluation) -> dict[str, Metric]:
    return {metric.name: metric for metric in gap_metrics(evaluation._scorecard.objective)}


def _gap_text(metric: Metric, size: float) -> str:
    if metric.is_share:
        return f"{100 * size:z.1f}".replace("nan", UNDEFINED)
    return score_text(metric, size)


def subgroup_grids(evaluation: Evaluation) -> list[Part]:
    if (gaps := evaluation.gaps) is None:
        return []
    name, cards = evaluation._by_name, evaluation._subgroups
    scores = next(iter(cards.values())).scores
    others = [m for m in scores if m not in RATES and m.name not in ("recall", "precision")]
    grids: list[Part] = []
    for metrics in filter(None, [[m for m in RATES if m in scores], others[:_A_GRID]]):
        rows = [
            [Cell(str(value)), Cell(f"{card.n_rows:,}")]
            + [Cell(estimate_text(metric, card.estimates[metric])) for metric in metrics]
            for value, card in cards.items()
        ]
        title = "" if grids else f"By {name}, with 95% intervals"
        grids.append(Grid([name, "rows", *(metric.title for metric in metrics)], rows, title))
    rows = [
        [
            *map(Cell, (metric.title, str(highest), str(lowest))),
            Cell(_gap_text(metric, size), "strong" if low > 0 else "plain"),
            Cell(f"{_gap_text(metric, low)} to {_gap_text(metric, high)}", "faint"),
        ]
        for key, size, low, high, highest, lowest in gaps.itertuples(index=False)
        for metric in [_gap_metrics(evaluation)[key]]
    ]
    size_title = "gap" if evaluation._scorecard.is_numeric else "gap in points"
    header = ["", "highest", "lowest", size_title, "95% interval"]
    return [*grids, Grid(header, rows, f"Gaps by {name}", n_labels=3)] if rows else grids


def subgroup_notes(evaluation: Evaluation) -> list[str]:
    if evaluation._subgroups and evaluation._scorecard.is_numeric:
        return [
            "The bias is the mean of answer minus truth, so above 0 the answers are too high. "
            f"A value of under {MIN_ROWS_FOR_GAP} rows counts in no gap."
        ]
    rates = (
        "The selection rate is the share of rows answered with the positive class. The miss rate "
        "is the share of that class not found, and the false alarm rate the share of the rest "
        "that is flagged. "
    ) * (evaluation._scorecard.objective.positive is not None)
    gaps = f"A share of under {MIN_ROWS_FOR_GAP} rows counts in no gap."
    return [rates + gaps] if evaluation._subgroups else []
