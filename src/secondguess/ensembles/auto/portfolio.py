"""Further settings of the pool's best learners, on which ``effort="best"`` spends a time limit.

Each learner gets time in proportion to its weight in the pool. It starts from a list of settings
that complement the roster's. Then it varies those of its members, the weightier the more often.
"""

import math
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from secondguess.ensembles.auto.roster import BEST, SMALL, Recipe, Shape
from secondguess.runtime.arrays import Floats

Settings = dict[str, Any]

_TREES = {
    "extra_trees": False,
    "try_deeper": False,
    "split_share": 1.0,
    "leaf_rows": 3,
    "ridge": 1.0,
}
_BAGGED = _TREES | {"row_share": 0.6, "column_share": 1.0, "split_share": 0.25}
_RANDOM = _TREES | {"extra_trees": True, "find_crossings": False}
_SHARP = {"sharpness": 6.0, "width": 128, "n_layers": 2, "dropout": 0.15, "max_epochs": 60}

# By learner, as changes to the options of its first member.
SETTINGS: dict[str, list[Settings]] = {
    "boosting": [
        _BAGGED | {"n_leaves": 12, "ridge": 3.0, "learning_rate": 0.05},
        _RANDOM | {"n_leaves": 48, "column_share": 0.6, "learning_rate": 0.08},
        _TREES | {"n_leaves": 3, "row_share": 0.6, "column_share": 0.4, "learning_rate": 0.1},
        _BAGGED | {"n_leaves": 96, "row_share": 0.8, "split_share": 0.4, "learning_rate": 0.05},
    ],
    "network": [
        _SHARP,
        {"sharpness": 0.0, "width": 256, "n_layers": 3, "dropout": 0.15, "max_epochs": 100},
        _SHARP | {"sharpness": 2.0, "width": 256, "dropout": 0.3, "max_epochs": 100},
        {"sharpness": 0.0, "width": 128, "n_layers": 1, "dropout": 0.1, "decay": 4.0},
        _SHARP | {"sharpness": 20.0},
    ],
}
# The options that vary, each within its range. Whole numbers stay whole.
RANGES: dict[str, dict[str, tuple[float, float]]] = {
    "boosting": {
        "learning_rate": (0.02, 0.15),
        "n_leaves": (2, 255),
        "leaf_rows": (1, 200),
        "ridge": (0.05, 100.0),
        "column_share": (0.05, 1.0),
        "split_share": (0.05, 1.0),
        "row_share": (0.3, 1.0),
    },
    "network": {
        "width": (32, 512),
        "n_layers": (1, 4),
        "dropout": (0.0, 0.5),
        "sharpness": (0.0, 50.0),
        "decay": (0.05, 20.0),
        "max_epochs": (10, 400),
    },
}
# What a variation starts from, where the roster leaves an option to the learner.
_USUAL = {
    "row_share": 0.9,
    "split_share": 1.0,
    "width": 180,
    "n_layers": 2,
    "dropout": 0.1,
    "decay": 1.0,
}
# The deviation of the logarithm of a variation's factor.
_STEP = 0.5
# Every member is held until the end, so their number bounds the memory. On few rows, many settings
# would find patterns of chance, and flatter the score.
MOST_SETTINGS, _ROWS_A_SETTING = 64, 30
# A learner of no weight still gets time as if it had this much.
_LEAST_SHARE = 0.05
# With this many times the roster's seconds left, each setting gets as many folds as it did.
_AMPLE = 6
# With twice that, a small table gets this many, so that each fit misses fewer of its rows.
_MANY_FOLDS = 20


class Tried(NamedTuple):
    """A member's recipe, and how long it took."""

    recipe: Recipe
    seconds: float


class Portfolio:
    """``room`` is the time for it, as a multiple of what the roster took."""

    def __init__(self, shape: Shape, room: float, random: np.random.Generator) -> None:
        self.effort = BEST if room >= _AMPLE else replace(BEST, folds=(2, 5))
        if room >= 2 * _AMPLE and shape.rows <= SMALL:
            self.effort = replace(BEST, folds=(_MANY_FOLDS, _MANY_FOLDS))
        self._shape, self._random = shape, random
        self._most = min(MOST_SETTINGS, shape.rows // _ROWS_A_SETTING)
        self._counts: Counter[str] = Counter()
        self._closed: set[str] = set()

    def close(self, learner: str) -> None:
        """For one whose last setting had no time."""
        self._closed.add(learner)

    def next(self, tried: list[Tried], shares: Floats, seconds: float) -> Recipe | None:
        """``shares`` are the weights of those ``tried``. None once nothing more can be tried."""
        learners = np.array([x.recipe.learner for x in tried])
        taken = np.array([x.seconds for x in tried])

        def claim(learner: str) -> float:
            own = learners == learner
            return (shares[own].sum() + _LEAST_SHARE) / taken[own].sum()

        # One that is cut very short is of no use.
        able = [
            x
            for x in SETTINGS
            if x not in self._closed and (taken[learners == x] < 2 * seconds).any()
        ]
        if not able or self._counts.total() >= self._most:
            return None
        own = np.flatnonzero(learners == max(able, key=claim))
        return self._recipe([tried[x].recipe for x in own], shares[own])

    def _recipe(self, members: list[Recipe], shares: Floats) -> Recipe:
        first = members[0]
        number, listed = self._counts[first.learner], SETTINGS[first.learner]
        self._counts[first.learner] += 1
        if number < len(listed):
            options = first.options(self._shape, BEST) | listed[number]
        else:
            chances = shares + _LEAST_SHARE / len(shares)
            parent = members[self._random.choice(len(members), p=chances / chances.sum())]
            options = self._varied(parent.options(self._shape, BEST), RANGES[first.learner])
        return replace(
            first,
            name=f"{first.name}, setting {number + 2}",
            options=lambda shape, effort: dict(options),
            time_share=1.0,
            may_sample=False,
        )

    def _varied(self, options: Settings, ranges: dict[str, tuple[float, float]]) -> Settings:
        start, varied = _USUAL | options, {}
        for name, (low, high) in ranges.items():
            if name in start:
                value = start[name] * math.exp(self._random.normal(0, _STEP))
                value = min(max(value, low), high)
                varied[name] = round(value) if isinstance(low, int) else value
        return options | varied
