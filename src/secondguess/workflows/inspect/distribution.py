"""A numeric target's quantiles, outliers and histogram."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.report.document import Cell, Grid, Part, Picture
from secondguess.report.plots import style
from secondguess.report.plots.style import label
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


_LEVELS = {"least": 0, "5%": 0.05, "25%": 0.25, "median": 0.5, "75%": 0.75, "95%": 0.95, "most": 1}
# An outlier is this many times the span of the middle 90% beyond that span.
_FENCE = 2
# How many times longer the upper tail is than the lower, in a target that is skewed.
_SKEWED = 2.5
_COMMON_SHARE = 0.25
_MANY_VALUES = 20
_FAR_VALUES_SHOWN = 3
_BARS = 40


@dataclass(frozen=True, eq=False)
class Distribution:
    name: str
    values: Floats

    @property
    def figures(self) -> dict[str, float]:
        quantiles = np.quantile(self.values, list(_LEVELS.values())).tolist()
        moments = {"mean": float(self.values.mean()), "sd": float(self.values.std())}
        return dict(zip(_LEVELS, quantiles, strict=True)) | moments

    @property
    def outliers(self) -> Floats:
        """The furthest first. A long tail is no outlier if its logarithm is ordinary."""
        values = self.values
        is_far = _are_far(values)
        if (positive := values > 0).any() and values.min() >= 0:
            is_far[positive] &= _are_far(np.log(values[positive]), _FENCE / 2)
        far = values[is_far]
        return far[np.argsort(-np.abs(far - np.median(values)), kind="stable")]

    def facts(self) -> dict[str, Any]:
        return {"distribution": self.figures, "outliers": len(self.outliers)}

    def evidence(self) -> list[Part]:
        figures = self.figures
        row = [Cell(self.name), *(Cell(quantity_text(x)) for x in figures.values())]
        caption = "Outliers are left out." * bool(len(self.outliers))
        histogram = Picture(f"The values of {self.name}", self._draw, caption=caption)
        return [Grid(["target", *figures], [row]), histogram]

    def notes(self) -> list[str]:
        notes, figures = [], self.figures
        if len(outliers := self.outliers):
            squares = np.square(self.values - figures["median"]).sum()
            share = np.square(outliers - figures["median"]).sum() / squares
            shown = list(dict.fromkeys(map(quantity_text, outliers[:100])))[:_FAR_VALUES_SHOWN]
            notes.append(
                f"Outliers: the target is far from the rest in {counted(len(outliers), 'row')}, "
                f"with {'; '.join(shown)}. That is {share:.0%} of its squared distance from the "
                "median. List a placeholder in --missing; or train with --loss absolute, which "
                "real outliers move less."
            )
        distinct, counts = np.unique(self.values, return_counts=True)
        below, above = figures["median"] - figures["5%"], figures["95%"] - figures["median"]
        if len(distinct) > _MANY_VALUES and counts.max() >= _COMMON_SHARE * len(self.values):
            commonest = f"{distinct[counts.argmax()]:,.10g}"
            notes.append(f"The target is {commonest} in {counts.max() / counts.sum():.0%} of rows.")
        elif above > _SKEWED * below > 0:
            notes.append(
                "The target has a long upper tail, so its largest values will set the RMSE. For "
                "the typical row, train with --loss absolute."
            )
        return notes

    def _draw(self, ax: Axes) -> None:
        values = self.values[~np.isin(self.values, self.outliers)]
        bins: Any = _BARS
        if not (values % 1).any() and np.ptp(values) <= 2 * _BARS:
            bins = np.arange(values.min() - 0.5, values.max() + 1)
        ax.hist(values, bins, color=style.BLUE)
        ax.set(xlabel=label(self.name), ylabel="rows")
        style.quantity_ticks(ax.xaxis)


def _are_far(values: Floats, fence: float = _FENCE) -> Mask:
    low = np.quantile(values, 0.05, method="higher")
    high = np.quantile(values, 0.95, method="lower")
    reach = fence * (high - low) or np.inf
    return (values < low - reach) | (values > high + reach)
