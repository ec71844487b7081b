"""The roster for a numeric target, as changes to that for classes.

Changes of RMSE are out of fold, on the tables of ``benchmarks.practice --kind numbers`` and six
more of 150 to 3,700 rows.
"""

import math
from dataclasses import replace
from typing import Any

from secondguess.ensembles.auto.roster import (
    BEST,
    EFFORTS,
    LARGE,
    MANY_ROWS,
    MEDIUM,
    QUICK,
    ROSTER,
    SMALL,
    Effort,
    Recipe,
    Shape,
    drawn_columns,
)
from secondguess.learners.additive import MAX_VALUES
from secondguess.table.summaries import FEWEST_ROWS

# With fewer rows, boosting and the network add little to members that take a tenth of their time.
_TINY = 300
_FOR_CLASSES = {recipe.key: recipe for recipe in ROSTER}


def _boosting(shape: Shape, effort: Effort) -> dict[str, Any]:
    options = _FOR_CLASSES["boosting"].options(shape, effort)
    if shape.rows > MEDIUM:
        return options
    # Alone, 4% to 5% lower than with 16 leaves on ames and concrete.
    share = min(0.35, 7 / math.sqrt(shape.columns)) if shape.columns > 5 else 1.0
    shallow = {"learning_rate": 0.1 / effort.length, "n_leaves": 6}
    return options | shallow | drawn_columns(shape, share)


def _boosting_folds(shape: Shape) -> float:
    factor = _FOR_CLASSES["boosting"].fold_factor(shape)
    return factor if shape.rows <= MEDIUM else min(factor, 1.0)


def _random_boosting(shape: Shape, effort: Effort) -> dict[str, Any]:
    return _FOR_CLASSES["random_boosting"].options(shape, effort) | {
        "learning_rate": 0.15 / effort.length,
        "n_leaves": 10,
        "leaf_rows": 3,
        "column_share": min(0.6, 10 / math.sqrt(shape.columns)),
    }


def _extra_trees(shape: Shape, effort: Effort) -> dict[str, Any]:
    """Leaves of one row would hold its target, and between them pin down its cells."""
    return _FOR_CLASSES["extra_trees"].options(shape, effort) | {"min_samples_leaf": FEWEST_ROWS}


def _forest(shape: Shape, effort: Effort) -> dict[str, Any]:
    """With such leaves, the best cuts of all rows are 2% better than random ones on proteins."""
    return _extra_trees(shape, effort) | {"extra_trees": False, "bootstrap": shape.rows <= SMALL}


def _final_forest(shape: Shape, effort: Effort) -> dict[str, Any]:
    return {"n_estimators": round((200 if shape.rows <= SMALL else 100) * effort.length)}


def _laplace_seconds(s: Shape) -> tuple[float, float]:
    """Two small fits first weigh the columns."""
    centres = min(s.rows, 1000)
    return 9e-11 * centres**3 + 4e-7 * centres * s.columns, s.rows * centres * (
        5e-8 + 6e-10 * s.columns
    )


def _linear_seconds(s: Shape) -> tuple[float, float]:
    return 0.005 + 3e-7 * s.cells, 5e-8 * s.cells


def _terms(s: Shape) -> int:
    """About how many coefficients the additive model has."""
    return min(s.width + 10 * s.columns, MAX_VALUES * s.columns)


def _additive_seconds(s: Shape) -> tuple[float, float]:
    return 0.02 + 2e-9 * _terms(s) ** 3 + s.cells * (5e-7 + 5e-8 * s.columns), 5e-8 * s.cells


# By far the best member where noise swamps the signal, as in ``benchmarks.insurance``.
_ADDITIVE = Recipe(
    key="additive",
    name="additive model",
    learner="additive",
    efforts=EFFORTS,
    suits=lambda s, effort: _terms(s) <= 800 and s.cells * s.columns <= 2e8,
    seconds=_additive_seconds,
    may_sample=True,
)

NUMBER_ROSTER = [
    replace(
        _FOR_CLASSES["boosting"],
        suits=lambda s, effort: s.rows > _TINY or effort is BEST or s.is_constrained,
        options=_boosting,
        fold_factor=_boosting_folds,
    ),
    # The best single member of most tables. It lowers the pool's RMSE by 5%.
    replace(
        _FOR_CLASSES["network"],
        suits=lambda s, effort: (s.rows > _TINY or effort is BEST) and s.columns <= 1000,
        fold_factor=lambda s: min(_FOR_CLASSES["network"].fold_factor(s), 1.0),
    ),
    # Lowers it by 1% on deliveries, and by next to nothing on small tables.
    replace(
        _FOR_CLASSES["random_boosting"],
        suits=lambda s, effort: (
            ((s.rows > SMALL or s.is_constrained) and s.rows <= MANY_ROWS) or effort is BEST
        ),
        on_trial=lambda s: s.rows > MEDIUM,
        options=_random_boosting,
        fold_factor=lambda s: 1.0,
    ),
    # Strong where near rows share their target, as in proteins.
    replace(
        _FOR_CLASSES["forest"],
        suits=lambda s, effort: s.rows <= (MEDIUM if effort is QUICK else LARGE),
        on_trial=lambda s: s.rows > SMALL,
        options=_forest,
        final_options=_final_forest,
        seconds=_FOR_CLASSES["extra_trees"].seconds,
    ),
    replace(
        _FOR_CLASSES["extra_trees"],
        suits=lambda s, effort: s.rows <= (LARGE if effort is BEST else SMALL),
        on_trial=lambda s: s.rows > SMALL,
        options=_extra_trees,
        final_options=_final_forest,
    ),
    _FOR_CLASSES["crosses"],
    replace(_FOR_CLASSES["laplace"], seconds=_laplace_seconds),
    # Its penalty suits categorical columns of many values, as in ratings.
    Recipe(
        key="ridge",
        name="ridge",
        learner="ridge",
        efforts=EFFORTS,
        options=lambda s, effort: {"alpha": 10.0},
        seconds=_linear_seconds,
        time_share=0.4,
        may_sample=True,
        is_fallback=True,
    ),
    # Where the truth is nearly linear and the noise small, a light penalty is 5% better. A quantile
    # takes 60 fits.
    Recipe(
        key="linear",
        name="linear",
        learner="linear",
        efforts=EFFORTS,
        suits=lambda s, effort: s.rows * s.width <= 200_000,
        options=lambda s, effort: {"alpha": 0.3},
    ),
    replace(_ADDITIVE, efforts=()),
]


def _is_too_wide(s: Shape, effort: Effort) -> bool:
    return s.width > s.columns + MAX_VALUES / 2 or not _ADDITIVE.suits(s, effort)


# For counts and amounts under a deviance. Their effects multiply, which ridge's cannot, so it is
# tried only where the additive model may leave values out.
DEVIANCE_ROSTER = [
    _ADDITIVE,
    *(replace(x, suits=_is_too_wide) if x.key == "ridge" else x for x in NUMBER_ROSTER[:-1]),
]
