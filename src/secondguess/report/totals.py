"""Actual against expected, and Lorenz's curve: the tables and pictures of pricing and credit."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Predictions, gini, lorenz_curve
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.report.document import Cell, Grid, Part, Picture
from secondguess.report.numbers import amount_text, share_text
from secondguess.report.plots import style
from secondguess.report.plots.curves import diagonal, unit_square

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def tenths_parts(card: Scorecard, *, is_brief: bool) -> list[Part]:
    """A terminal gets the table only if it ``is_brief``."""
    if (table := card.totals_by_tenth) is None:
        return []
    title = f"Actual against expected {amount_name(card)}, from the highest tenth"
    return [totals_grid(table, title, None if is_brief else 0), tenths_picture(table)]


def amount_name(card: Scorecard) -> str:
    positive = card.objective.positive
    return repr(card.target.name if positive is None else card.target.values[positive])


def totals_grid(table: pd.DataFrame, title: str, n_brief: int | None, name: str = "tenth") -> Grid:
    """The table's first column labels its lines. A ratio that is clear of 100% stands out."""
    sums = [x for x in ("exposure", "actual", "expected") if x in table]
    rows = [
        [
            Cell(str(label)),
            Cell(f"{line['rows']:,}"),
            *(Cell(_total_text(line[x])) for x in sums),
            Cell(share_text(line["ratio"]), "strong" if low > 1 or high < 1 else "plain"),
            Cell("" if np.isnan(high) else f"{share_text(low)} to {share_text(high)}", "faint"),
        ]
        for label, line in zip(table.iloc[:, 0], table.iloc[:, 1:].to_dict("records"), strict=True)
        for low, high in [(line["low"], line["high"])]
    ]
    header = [name, "rows", *sums, "ratio", "95% interval"]
    return Grid(header, rows, title, n_brief=n_brief)


def _total_text(total: float) -> str:
    return amount_text(total) if total == 0 or 1 <= total < 1000 else quantity_text(total)


def tenths_picture(table: pd.DataFrame) -> Picture:
    def draw(ax: "Axes") -> None:
        sizes, tenths = table.get("exposure", table["rows"]), table["tenth"]
        actual, expected = table["actual"] / sizes, table["expected"] / sizes
        ax.vlines(tenths, table["low"] * expected, table["high"] * expected, color=style.FAINT)
        lines = [
            ax.plot(tenths, actual, "o", color=style.BLUE, markersize=5)[0],
            ax.plot(tenths, expected, color=style.MUTED, linestyle="--", linewidth=1)[0],
        ]
        each = "for a unit of exposure" if "exposure" in table else "for a row"
        ax.set(xlabel="tenth, from the highest", ylabel=each, xticks=range(1, 11))
        style.legend(ax, lines, ["actual", "expected"], loc="upper right")

    caption = "Where a dot's 95% interval misses the dashed line, that tenth is misjudged."
    return Picture("Actual against expected", draw, caption=caption)


def lorenz_picture(rows: Predictions, target: str) -> Picture:
    def draw(ax: "Axes") -> None:
        shares = np.linspace(0, 1, 201)
        found = np.interp(shares, *lorenz_curve(rows))
        (line,) = ax.plot(shares, found, color=style.BLUE, linewidth=1.7)
        diagonal(ax)
        across = "rows" if rows.exposures is None else "exposure"
        unit_square(ax, f"{across}, from the highest rate", f"{style.label(target)} so far")
        style.legend(ax, [line], [f"Gini {gini(rows):.3f}"], loc="lower right")

    caption = "The dashed line is chance. The Gini coefficient is twice the area between the two."
    return Picture("Lorenz curve", draw, caption=caption)
