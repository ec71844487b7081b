"""How fully each candidate can be fitted in the time that is left: its folds, rows and length."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.estimators.members import new_member
from secondguess.core.splitting.folds import Fold, Folds, inner_folds
from secondguess.ensembles.auto.roster import QUICK, Effort, Recipe, Shape
from secondguess.runtime.deadline import current_deadline, now
from secondguess.runtime.parallel import random_generator, spawn_seeds
from secondguess.table.examples import Examples

# Allows for a slower processor than the roster's, and for its rough estimates.
_CAUTION = 1.3
# A sample has at least this many rows, and this many for each output.
_MIN_SAMPLE, _MIN_FOR_AN_OUTPUT = 2000, 20
# Seconds to calibrate and mix one prediction of one member, and then to score it.
_SECONDS_AN_ANSWER = 8e-8
# A model of unknown cost is timed on these shares of the rows.
_PROBES = (1 / 64, 1 / 16, 1 / 4)


@dataclass(frozen=True, eq=False)
class SampledFolds(Folds):
    """Every row is tested as before, but each fold learns from its own sample of its rows."""

    share: float = 1.0
    seed: int = 0

    def fold(self, number: int) -> Fold:
        train, test = super().fold(number)
        random = np.random.default_rng(spawn_seeds(self.seed, number + 1)[number])
        size = math.ceil(self.share * len(train))
        return Fold(np.sort(random.choice(train, size, replace=False)), test)


@dataclass(frozen=True)
class Plan:
    """How a candidate is fitted. The rows of ``shape`` are those that it learns from."""

    folds: Folds
    shape: Shape
    effort: Effort


class Budget:
    def __init__(
        self, examples: Examples, folds: Folds, shape: Shape, effort: Effort, seed: int
    ) -> None:
        self._examples, self._seed = examples, seed
        self._started = now(), time.process_time()
        self._given, self._shape, self._effort = folds, shape, effort
        self._dealt_folds: dict[int, Folds] = {}

    def full(self, recipe: Recipe) -> Plan:
        """The plan when time is no object."""
        fewest, most = self._effort.folds
        wanted = round(recipe.fold_factor(self._shape) * len(self._given))
        return Plan(self._dealt(int(min(max(wanted, fewest), most))), self._shape, self._effort)

    def left(self, n_members: int) -> float:
        """The seconds for one more member, less those that pooling them all will take."""
        shape = self._shape
        pooling = _SECONDS_AN_ANSWER * shape.rows * shape.outputs * (n_members + 2)
        return max(current_deadline().left - pooling * self._slowness(), 0)

    def seconds(self, recipe: Recipe, plan: Plan) -> float:
        """About what the folds and a last fit take. Infinite where the recipe does not say."""
        if recipe.seconds is None:
            return math.inf
        fitting, predicting = recipe.seconds(plan.shape)[0], recipe.seconds(self._shape)[1]
        return self._slowness() * (len(plan.folds) * fitting + predicting)

    def plan(self, recipe: Recipe, seconds: float, is_needed: bool) -> Plan | None:
        """The fullest plan that ends in time. For one that ``is_needed``, else the cheapest."""
        if math.isinf(seconds) or recipe.seconds is None:
            return self.full(recipe)
        for plan in self._plans(self.full(recipe), recipe.may_sample or is_needed):
            if self.seconds(recipe, plan) <= seconds:
                return plan
        return plan if is_needed else None

    def ends_in_time(self, model: Any, plan: Plan, seconds: float) -> bool:
        """For a model of unknown cost, by fits on more and more of the rows."""
        examples, start, before = self._examples, now(), math.inf
        order = random_generator(self._seed).permutation(len(examples))
        for share in _PROBES:
            if (size := int(share * len(examples))) < 10 * plan.shape.outputs:
                continue
            began = now()
            new_member(model)._fit_encoded(examples.take(np.sort(order[:size])))
            taken = now() - began
            # Four times the rows take longer by about the factor that they last did.
            growth = float(np.clip(taken / before, 4 if share < _PROBES[-1] else 2, 16))
            whole, before = taken * growth ** math.log(1 / share, 4), max(taken, 1e-6)
            if taken > seconds / 100 and whole * len(plan.folds) > seconds - (now() - start):
                return False
        return seconds > now() - start

    def _plans(self, full: Plan, may_sample: bool) -> Iterator[Plan]:
        yield full
        if not may_sample:
            return
        yield Plan(self._dealt(min(3, len(full.folds))), full.shape, QUICK)
        halves, shape, share = self._dealt(2), full.shape, 1.0
        yield Plan(halves, shape, QUICK)
        fewest = max(_MIN_SAMPLE, _MIN_FOR_AN_OUTPUT * shape.outputs)
        while (share := 0.7 * share) * shape.rows / 2 >= fewest:
            sampled = SampledFolds(
                halves.fold_of, halves.forward, share, self._seed, barred=halves.barred
            )
            yield Plan(sampled, replace(shape, rows=round(share * shape.rows)), QUICK)

    def _dealt(self, n_folds: int) -> Folds:
        """Other folds in time order would test other rows, so those stay as they are."""
        given = self._given
        if n_folds == len(given) or not given.tested.all() or len(given) < 2:
            return given
        if n_folds not in self._dealt_folds:
            self._dealt_folds[n_folds] = inner_folds(self._examples, n_folds, self._seed)
        return self._dealt_folds[n_folds]

    def _slowness(self) -> float:
        """On a busy machine, this process gets only a part of each second."""
        by_clock, of_processor = now() - self._started[0], time.process_time() - self._started[1]
        return _CAUTION * max((by_clock + 0.05) / (of_processor + 0.05), 1)
