"""Which columns matter most."""

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.pipeline import Pipeline

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.bars import bars_picture
from secondguess.report.plots.model_outputs import fitted_attribute, last_stage
from secondguess.runtime import options
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_COLUMNS = 20


def importances(model: Any, *, max_columns: int = MOST_COLUMNS, ax: "Axes | None" = None) -> "Axes":
    """Bars for the ``max_columns`` columns that matter most.

    ``model`` has ``feature_importances_``, as a forest and ``auto`` do; or it is a dict or
    Series of any importances, by column name.
    """
    options.whole(1).check("max_columns", max_columns)
    if isinstance(model, dict | pd.Series):
        values = pd.to_numeric(pd.Series(model), errors="coerce")
        if values.empty or values.hasnans:
            raise OptionError("Importances must be a number for each of one or more columns.")
    else:
        values = _by_column(model)
    picture = importances_picture(list(values.index), values, None, "importance", max_columns)
    return style.draw(picture, ax)


def _by_column(model: Any) -> pd.Series:
    last = last_stage(model)
    if not hasattr(last, "feature_importances_") and hasattr(model, "feature_importances_"):
        last = model
    found = fitted_attribute(last, "feature_importances_", "a forest")
    names = getattr(last, "feature_names_in_", None)
    if names is None and isinstance(model, Pipeline):
        with suppress(AttributeError):  # Not every step can name its output.
            names = model[:-1].get_feature_names_out()
    if names is None:
        names = [f"column {position}" for position in range(len(found))]
    return pd.Series(found, names)


def importances_picture(
    names: Sequence[Any],
    values: ArrayLike,
    spreads: ArrayLike | None = None,
    measure: str = "accuracy lost when shuffled",
    max_columns: int = MOST_COLUMNS,
    shares: bool = False,
) -> Picture:
    """``spreads`` are standard deviations."""
    sizes = np.asarray(values, dtype=np.float64)
    shown = np.argsort(-sizes, kind="stable")[:max_columns]
    intervals, caption = None, ""
    if spreads is not None:
        intervals = (sizes[:, None] + np.outer(np.asarray(spreads), [-1, 1]))[shown]
        caption = "Lines reach one standard deviation to each side."
    title = "Which columns matter"
    if len(shown) < len(sizes):
        title = f"The {len(shown)} of {len(sizes):,} columns that matter most"
    ranked = [names[position] for position in shown]
    return bars_picture(title, ranked, sizes[shown], measure, intervals, None, shares, caption)
