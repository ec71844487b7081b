"""The roster: every candidate of the pool, with its constants and the evidence for them.

Changes of loss are geometric means over the tables of ``benchmarks.practice``, unless the 33 tables
of ``benchmarks.suite`` or the five of ``benchmarks.large`` are named. Seconds are for one core of
an AMD EPYC, and need only be right to within a factor of two.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from secondguess.learners.crosses import crossing_widths, n_crossings


@dataclass(frozen=True)
class Shape:
    """``width`` counts the columns after one-hot coding. ``outputs`` are the classes, or 1.

    Monotone constraints leave few members, which are then tried on tables of more sizes. A table
    that ``has_text`` has linear scores of it, and one of ``only_text`` has nothing else to say.
    """

    rows: int
    columns: int
    width: int
    outputs: int
    is_constrained: bool = False
    has_text: bool = False
    only_text: bool = False
    # The categorical columns of many values.
    many_valued: int = 0

    @property
    def cells(self) -> int:
        return self.rows * self.columns

    @property
    def scores(self) -> int:
        """The trees in a round of boosting."""
        return self.outputs if self.outputs > 2 else 1


@dataclass(frozen=True)
class Effort:
    """``folds`` bound the number of each member's folds. ``length`` scales its training."""

    name: str
    folds: tuple[int, float]
    length: float


Options = Callable[[Shape, Effort], dict[str, Any]]


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """One candidate. Whatever it makes is fitted by ``fit_with_held_out``, as any model can be."""

    # Its name in the ``members`` option, in descriptions, and among a task's learners.
    key: str
    name: str
    learner: str
    # Where it is tried by default, and where it must first prove itself on one fold.
    efforts: Collection[str] = ("normal", "best")
    suits: Callable[[Shape, Effort], bool] = lambda shape, effort: True
    on_trial: Callable[[Shape], bool] = lambda shape: False
    # The learner's options, and those that differ in the fit on all rows.
    options: Options = lambda shape, effort: {}
    final_options: Options = lambda shape, effort: {}
    # Its folds, as a multiple of those that are given.
    fold_factor: Callable[[Shape], float] = lambda shape: 1.0
    # Seconds to fit once, and to predict as many rows. Without them, small fits are timed.
    seconds: Callable[[Shape], tuple[float, float]] | None = None
    # Under a time limit: the most that it may take of what is left; whether it may make do with
    # fewer folds and rows; and whether it goes first, so that there is always a prediction.
    time_share: float = 1.0
    may_sample: bool = False
    is_fallback: bool = False
    # Whether it also gets the differences and ratios of columns, and whether it predicts by votes.
    takes_pairs: bool = False
    is_coarse: bool = False
    # Whether it is only for tables with text, and always gets the text's scores.
    reads_text: bool = False


# The most rows of a small, a medium and a large table.
SMALL, MEDIUM, LARGE = 1500, 5000, 200_000

QUICK = Effort("quick", folds=(2, 3), length=0.5)
NORMAL = Effort("normal", folds=(2, math.inf), length=1.0)
BEST = Effort("best", folds=(10, math.inf), length=2.0)
EFFORTS = {effort.name: effort for effort in (QUICK, NORMAL, BEST)}

# Boosting lowers the loss on phishing, of 1,000 rows, by 9% out of fold.
_FEWEST_TO_BOOST = 750
_FEW_COLUMNS = 12
# A candidate on trial must lower one fold's loss by this part to be fitted on the others.
PROMISING_GAIN = 0.0015
# A member of a smaller share of the weight slows every prediction, and changes next to none.
NEGLIGIBLE_SHARE = 0.01
# Over this many rows, the loss is sure enough to drop a member that lowers it by a smaller part.
MANY_ROWS, NEGLIGIBLE_GAIN = 10_000, 0.0003
# With more classes, a text's score for each would make every other member slow. They get only the
# other columns, and must prove themselves on one fold. Pooling log odds then joins the two.
MANY_CLASSES = 10
# The model whose residuals show which differences and ratios are wanted, and its fewest and most
# rows. They lower the loss by 15% on diamond-cut, and none is found on the other nine tables.
PILOT = {"learning_rate": 0.3, "n_leaves": 16, "column_share": 1.0, "find_crossings": False}
PILOT_ROWS = (SMALL, 8000)


def _boosting(shape: Shape, effort: Effort) -> dict[str, Any]:
    rate, leaves, leaf_rows, ridge = 0.1, 31, 20, 3.0
    if shape.rows <= MEDIUM:
        rate, leaves, leaf_rows, ridge = 0.15, 16, 5, 1.0
    if shape.rows > LARGE:
        leaves, ridge = 127, 10.0
    if shape.scores > 1 or shape.rows > LARGE:
        rate = 0.2
    return {
        "learning_rate": min(rate / effort.length, 0.3),
        "n_leaves": leaves,
        "leaf_rows": leaf_rows,
        "ridge": ridge,
    } | drawn_columns(shape, min(0.5, 7 / math.sqrt(shape.columns)))


def drawn_columns(shape: Shape, share: float) -> dict[str, float]:
    """A tree with only some of a few columns misses those that act together. To draw them for each
    split is slower, and 3% better on phishing.
    """
    is_narrow = shape.columns <= _FEW_COLUMNS and shape.rows <= MEDIUM
    return {"column_share": 1.0 if is_narrow else share, "split_share": share if is_narrow else 1.0}


def _tries_deeper(shape: Shape, effort: Effort) -> bool:
    """With fewer rows one fold cannot tell. On computers, deeper trees are 5% better."""
    return SMALL < shape.rows <= LARGE and shape.outputs <= MANY_CLASSES and effort is not QUICK


def boosting_on_all_rows(shape: Shape, effort: Effort) -> dict[str, Any]:
    """For a table that is too large to hold. It has one fit, so leaving out columns averages
    nothing, and only hides those that act together.
    """
    return _boosting(shape, effort) | {"column_share": min(1.0, 4.5 / math.sqrt(shape.columns))}


def _random_boosting(shape: Shape, effort: Effort) -> dict[str, Any]:
    return {
        "extra_trees": True,
        "find_crossings": False,
        "learning_rate": (0.15 if shape.scores > 1 else 0.08) / effort.length,
        "n_leaves": 24,
        "leaf_rows": 5,
        "ridge": 1.0,
        "column_share": min(0.7, 10 / math.sqrt(shape.columns)),
    }


def _fewer_folds_if_large(shape: Shape) -> float:
    return 1.0 if shape.rows <= LARGE else 0.6


def _mlp_epochs(shape: Shape, length: float) -> int:
    return round(length * min(max(1_000_000 // shape.rows, 3), 10))


def _folds_as_member(shape: Shape) -> float:
    """The folds' models are the member. More learn from more rows each, where rows are few."""
    return 1.6 if shape.rows <= MANY_ROWS else _fewer_folds_if_large(shape)


def boosting_seconds(s: Shape) -> tuple[float, float]:
    """For 60 rounds, the fewest that are worth having."""
    a_tree = 1e-4 + 2e-5 * s.columns + 3e-8 * s.rows + 2e-9 * s.cells
    return 1.5e-7 * s.cells + 60 * s.scores * a_tree, 2e-6 * s.rows * s.scores + 2e-8 * s.cells


def _network_seconds(s: Shape) -> tuple[float, float]:
    """For three epochs, the fewest that are worth having."""
    a_row = 3e-6 + 5e-8 * s.width + 3e-8 * s.outputs
    return 3 * max(s.rows, 4000) * a_row + 2e-7 * s.cells, s.rows * a_row / 3 + 3e-8 * s.cells


def _forest(shape: Shape, extra_trees: bool) -> dict[str, Any]:
    usual = math.isqrt(shape.columns)
    return {
        # A few trees are enough to weigh a forest by.
        "n_estimators": 80 if shape.rows <= SMALL else 24,
        "max_features": max(usual, min(round(0.4 * shape.columns), 40)) if extra_trees else usual,
        "extra_trees": extra_trees,
        # Bounds the trees' size.
        "min_samples_split": 2 + shape.rows // 20_000,
    }


def _final_forest(shape: Shape, effort: Effort) -> dict[str, Any]:
    n_trees = 200 if shape.rows <= 20_000 else 100
    return {"n_estimators": round(n_trees * effort.length)}


def _forest_seconds(s: Shape, extra_trees: bool) -> tuple[float, float]:
    """With the final forest's further trees spread over the folds."""
    options = _forest(s, extra_trees)
    visits = (options["n_estimators"] + 30) * s.rows
    a_visit = 4e-7 + 5e-8 * options["max_features"] + 1e-8 * s.outputs
    return visits * a_visit + 5e-8 * s.cells + 3e-5 * s.columns, visits * (1e-7 + 1e-9 * s.outputs)


def _pair_count_seconds(s: Shape) -> tuple[float, float]:
    pairs = s.columns**2
    return 2e-9 * s.rows * pairs + 2e-7 * s.cells + 2e-6 * pairs * s.outputs, (
        3e-9 * s.rows * pairs * s.outputs
    )


def _discriminant_seconds(s: Shape, n_shapes: int) -> tuple[float, float]:
    products = 6e-11 * s.width**2
    fitting = (s.rows + s.width * n_shapes) * products + 6e-9 * s.rows * (s.width + s.outputs)
    predicting = s.rows * (n_shapes * (products + 6e-9 * s.width) + 4e-8 * s.outputs)
    return fitting + 1e-4 * n_shapes, predicting + 1e-7 * s.cells


def _svm_seconds(s: Shape) -> tuple[float, float]:
    solving, features = 3e-8 * s.rows**2, s.rows * (2e-5 + 2e-7 * s.width)
    return solving + 5e-5 * s.outputs**2, solving + features + 3e-8 * s.rows * s.outputs**2


def _text_seconds(s: Shape) -> tuple[float, float]:
    return 0.05 + 2e-8 * s.rows * s.outputs, 2e-8 * s.rows * s.outputs


def _crosses_seconds(s: Shape) -> tuple[float, float]:
    cells = s.rows * n_crossings(crossing_widths(s.rows, s.columns))
    return 0.02 + cells * (2e-7 + 2e-7 * s.scores), 1e-7 * cells


def _has_rows_to_boost(s: Shape, fewest: int = SMALL) -> bool:
    return s.rows > max(fewest, min(50 * s.outputs, LARGE))


def _suits_random_boosting(s: Shape, effort: Effort) -> bool:
    fewest, most = (_FEWEST_TO_BOOST, math.inf) if effort is BEST else (SMALL, MANY_ROWS)
    return (_has_rows_to_boost(s, fewest) or s.is_constrained) and s.rows <= most


def _can_count_pairs(s: Shape) -> bool:
    return s.rows * s.columns**2 * s.outputs <= 2e8 and s.columns <= 200


ROSTER = [
    # With many classes it is nearly all of the pool, at a small part of the cost of any other.
    Recipe(
        key="text",
        name="linear on text",
        learner="text",
        efforts=EFFORTS,
        seconds=_text_seconds,
        is_fallback=True,
        reads_text=True,
    ),
    # Adding the log odds of the text and of other columns would count the classes' shares twice.
    Recipe(
        key="text_evidence",
        name="evidence of text",
        learner="text",
        efforts=EFFORTS,
        suits=lambda s, effort: s.outputs > MANY_CLASSES and not s.only_text,
        options=lambda s, effort: {"adds_shares": False},
        seconds=_text_seconds,
        reads_text=True,
    ),
    # The best single member of most tables above 1,500 rows. It grows a tree a class in each round.
    Recipe(
        key="boosting",
        name="boosted trees",
        learner="boosting",
        efforts=EFFORTS,
        suits=lambda s, effort: (
            _has_rows_to_boost(s, SMALL if effort is QUICK else _FEWEST_TO_BOOST)
            or s.is_constrained
        ),
        on_trial=lambda s: s.outputs > 10,
        options=lambda s, effort: _boosting(s, effort) | {"try_deeper": _tries_deeper(s, effort)},
        fold_factor=_folds_as_member,
        seconds=boosting_seconds,
        time_share=0.65,
        may_sample=True,
        takes_pairs=True,
    ),
    # With many rows, its one-hot categories and decaying rate can beat the next network: alone, by
    # 1.3% on weather, at a third of the cost.
    Recipe(
        key="mlp",
        name="multi-layer perceptron",
        learner="mlp",
        suits=lambda s, effort: s.rows > 20_000,
        on_trial=lambda s: True,
        options=lambda s, effort: {"n_networks": 1, "max_iter": _mlp_epochs(s, effort.length)},
        fold_factor=_fewer_folds_if_large,
        seconds=lambda s: (
            _mlp_epochs(s, 1) * s.rows * (2e-6 + 1e-7 * s.columns + 3e-8 * s.outputs),
            s.rows * (2e-6 + 1e-7 * s.columns + 3e-8 * s.outputs),
        ),
        takes_pairs=True,
    ),
    # Lowers the loss by 1.5%, and by a third where the target is a smooth function of numbers. On
    # six tables of under 800 rows it gained nothing.
    Recipe(
        key="network",
        name="neural network",
        learner="network",
        suits=lambda s, effort: (s.rows > 750 or effort is BEST) and s.columns <= 1000,
        on_trial=lambda s: s.rows > 20_000,
        options=lambda s, effort: {
            "max_epochs": math.ceil(effort.length * min(24, max(2, 800_000 / s.rows)))
        },
        # Eight folds in place of five lower the loss by 0.2%.
        fold_factor=lambda s: _folds_as_member(s) if s.rows > SMALL else 1.0,
        seconds=_network_seconds,
        time_share=0.8,
        may_sample=True,
        takes_pairs=True,
    ),
    # Random thresholds give smoother boundaries. It lowers the loss by 0.3%, and satellite's by 2%.
    Recipe(
        key="random_boosting",
        name="random boosted trees",
        learner="boosting",
        suits=_suits_random_boosting,
        on_trial=lambda s: s.outputs > 10 or s.rows > MANY_ROWS,
        options=_random_boosting,
        fold_factor=_folds_as_member,
        seconds=boosting_seconds,
        time_share=0.7,
        takes_pairs=True,
    ),
    # The best single member of amazon, whose loss it lowers by 1.5%.
    Recipe(
        key="crosses",
        name="linear on crosses",
        learner="crosses",
        suits=lambda s, effort: (
            s.many_valued >= 2 and SMALL < s.rows <= LARGE and s.outputs <= MANY_CLASSES
        ),
        seconds=_crosses_seconds,
    ),
    # Cheap, and it lowers the loss of the quick pool by 1%.
    Recipe(
        key="forest",
        name="forest",
        learner="forest",
        efforts=EFFORTS,
        suits=lambda s, effort: s.rows <= MEDIUM,
        options=lambda s, effort: _forest(s, extra_trees=False),
        final_options=_final_forest,
        seconds=lambda s: _forest_seconds(s, extra_trees=False),
        takes_pairs=True,
        is_coarse=True,
    ),
    # Strong where near rows share their target, as in covertype.
    Recipe(
        key="extra_trees",
        name="extra trees",
        learner="forest",
        suits=lambda s, effort: s.rows <= LARGE,
        on_trial=lambda s: s.rows > MEDIUM,
        options=lambda s, effort: _forest(s, extra_trees=True),
        final_options=_final_forest,
        seconds=lambda s: _forest_seconds(s, extra_trees=True),
        takes_pairs=True,
        is_coarse=True,
    ),
    # The rest were chosen on the 33 tables, where each is the best member of some.
    Recipe(
        key="aode",
        name="AODE",
        learner="aode",
        suits=lambda s, effort: _can_count_pairs(s),
        options=lambda s, effort: {"backoff": 5, "missing": "value"},
        seconds=_pair_count_seconds,
    ),
    Recipe(
        key="tan",
        name="TAN",
        learner="tan",
        suits=lambda s, effort: s.rows <= SMALL and _can_count_pairs(s),
        seconds=_pair_count_seconds,
    ),
    Recipe(
        key="nb",
        name="naive Bayes",
        learner="nb",
        efforts=EFFORTS,
        suits=lambda s, effort: s.rows <= SMALL or s.columns > 1000 or not _has_rows_to_boost(s),
        seconds=lambda s: (
            5e-5 * s.columns + 4e-8 * s.cells,
            5e-5 * s.columns + 2e-8 * s.cells + (3e-8 * s.rows + 5e-10 * s.cells) * s.outputs,
        ),
        time_share=0.4,
        may_sample=True,
        is_fallback=True,
    ),
    Recipe(
        key="laplace",
        name="Laplace kernel",
        learner="laplace",
        efforts=EFFORTS,
        suits=lambda s, effort: (
            s.rows <= (MEDIUM if effort is QUICK else 20_000) and s.cells * min(s.rows, 1000) <= 5e9
        ),
        options=lambda s, effort: {"n_centres": round(1000 * effort.length)},
        seconds=lambda s: (
            7e-11 * min(s.rows, 1000) ** 3,
            s.rows * min(s.rows, 1000) * (5e-8 + 6e-10 * s.columns + 1e-10 * s.outputs),
        ),
    ),
    Recipe(
        key="linear_discriminant",
        name="linear discriminant",
        learner="discriminant",
        efforts=EFFORTS,
        suits=lambda s, effort: (s.rows + s.width) * s.width**2 <= 2e9,
        seconds=lambda s: _discriminant_seconds(s, 1),
    ),
    Recipe(
        key="quadratic_discriminant",
        name="quadratic discriminant",
        learner="discriminant",
        efforts=EFFORTS,
        suits=lambda s, effort: (s.rows + 6 * s.width) * s.width**2 * s.outputs <= 2e9,
        options=lambda s, effort: {"quadratic": True},
        seconds=lambda s: _discriminant_seconds(s, s.outputs),
    ),
    Recipe(
        key="logistic",
        name="logistic",
        learner="logistic",
        suits=lambda s, effort: s.rows <= (MANY_ROWS if s.is_constrained else SMALL),
        options=lambda s, effort: {"C": 0.5},
        seconds=lambda s: (0.01 + s.rows * s.width * (1e-7 + 2e-8 * s.outputs), 3e-8 * s.cells),
    ),
    # Above 1,500 rows the network does its work.
    Recipe(
        key="narrow_svm",
        name="narrow SVM",
        learner="svm",
        suits=lambda s, effort: s.rows <= (MEDIUM if effort is BEST else SMALL),
        on_trial=lambda s: s.rows > SMALL,
        options=lambda s, effort: {"C": 10.0, "gamma_factor": 1.0},
        seconds=_svm_seconds,
    ),
    Recipe(
        key="wide_svm",
        name="wide SVM",
        learner="svm",
        suits=lambda s, effort: s.rows <= SMALL,
        options=lambda s, effort: {"C": 100.0, "gamma_factor": 0.25},
        seconds=_svm_seconds,
    ),
]
