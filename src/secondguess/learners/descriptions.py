"""Phrases that the learners' descriptions share."""

import numpy as np

from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column


def class_shares(target: Column, totals: Floats) -> str:
    """One line with each class's share of the training weight."""
    shares = [
        f"{target.values[label]} {totals[label] / totals.sum():.1%}"
        for label in np.flatnonzero(totals)
    ]
    return f"{target.name}: {', '.join(shortened(shares, indent=''))}"


def target_range(target: Column, y: Floats, weights: Floats) -> str:
    """One line on a numeric target."""
    low, high, mean = map(target.spell, (y.min(), y.max(), np.average(y, weights=weights)))
    return f"{target.name}: {low} to {high}, with a mean of {mean}"


def score_name(is_numeric: bool) -> str:
    """That of what a model's ``score`` gives."""
    return "R²" if is_numeric else "accuracy"


def score_figure(is_numeric: bool, score: float) -> str:
    return f"{score:z.3f}" if is_numeric else f"{score:.1%}"


def out_of_bag_line(is_numeric: bool, score: float) -> str:
    return f"Out-of-bag {score_name(is_numeric)}: {score_figure(is_numeric, score)}."


def shortened(lines: list[str], limit: int = 30, indent: str = "  ") -> list[str]:
    """The first lines, and a count of the rest."""
    if len(lines) <= limit:
        return lines
    return [*lines[:limit], f"{indent}and {len(lines) - limit:,} more"]


def strongest_terms(
    names: tuple[str, ...], weights: Floats, limit: int = 10, style: str = "+8.3f"
) -> list[str]:
    """A linear model's weights, from the largest in size."""
    order = np.argsort(-np.abs(weights), kind="stable")[: np.count_nonzero(weights)]
    return shortened([f"  {weights[i]:{style}}  {names[i]}" for i in order], limit)
