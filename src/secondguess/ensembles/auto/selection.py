"""Selecting and weighing the pool's members in the time that is left, for any kind of target.

Each candidate is cross-fitted, unless it is too slow or too weak.
"""

import math
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from secondguess.core.estimators.members import new_member
from secondguess.core.estimators.monotone import honours_monotone
from secondguess.core.splitting.copies import first_of_each
from secondguess.core.splitting.crossfit import cross_fit, fit_with_held_out, fits_own_folds
from secondguess.core.splitting.folds import Fold, Folds, inner_folds
from secondguess.ensembles.auto import roster
from secondguess.ensembles.auto.candidates import (
    Calibration,
    Candidate,
    Mixer,
    Task,
    choose_candidates,
    hidden_scores,
    shape_of,
)
from secondguess.ensembles.auto.pairs import Pair, find_pairs, measured_columns, paired_examples
from secondguess.ensembles.auto.roster import QUICK, Effort, Recipe, Shape
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.deadline import current_deadline, now, time_limit, time_share
from secondguess.runtime.errors import OptionError, listing
from secondguess.runtime.parallel import Seed, random_generator, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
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


NO_GAIN, NO_TIME, NOT_MONOTONE = "no gain", "no time", "not monotone"
# Under a time limit, candidates that take at most this share of it go ahead of the others.
_CHEAP_SHARE = 0.1
# The pilot's share of the time, and the seconds that it needs at least for each of its scores.
_PILOT_SHARE, _PILOT_SECONDS = 0.05, 0.3

# What gives the fitted model, with its out-of-fold predictions; or the reason to leave it out.
_Outcome = tuple[Callable[[], Any], Floats] | str


@dataclass(frozen=True, eq=False)
class Member:
    """``score`` is the member's own, out of fold."""

    name: str
    model: Any
    calibration: Calibration
    score: float
    takes_pairs: bool
    # The columns that it does not get.
    hidden: tuple[int, ...] = ()

    _upgrades: ClassVar = [
        Upgrade(
            "any-target",
            rename={"sharpening": "calibration", "accuracy": "score"},
            add={"takes_pairs": False},
        ),
        Upgrade("hidden", add={"hidden": ()}),
    ]


class Selected(NamedTuple):
    """``left_out`` has the reason for each other candidate. ``held_out`` is of the whole pool."""

    members: list[Member]
    mixer: Mixer
    pairs: list[Pair]
    left_out: dict[str, str]
    held_out: Floats


class Selection:
    """``run`` gives the pool for these rows, within the current deadline."""

    def __init__(
        self,
        task: Task,
        examples: Examples,
        folds: Folds,
        *,
        effort: str,
        members: Any,
        n_jobs: int | None,
        random_state: Seed,
    ) -> None:
        self._hidden = hidden_scores(examples, members)
        self._with_scores, whole = examples, shape_of(examples)
        examples = examples.with_table(examples.table.without(self._hidden))
        self._task, self._examples, self._folds, self._n_jobs = task, examples, folds, n_jobs
        self._shape = replace(
            shape_of(examples), has_text=whole.has_text, only_text=whole.only_text
        )
        wanted = roster.EFFORTS[effort]
        candidates = choose_candidates(task, self._shape, wanted, members)
        *seeds, self._seed = spawn_seeds(random_state, len(candidates) + 1)
        self._seeds = dict(zip(candidates, seeds, strict=True))
        self._budget = Budget(examples, folds, self._shape, wanted, self._seed)
        self._rows = np.arange(len(examples))
        self._pairs: list[Pair] = []
        self._paired: Examples | None = None
        self._members: list[Member] = []
        self._finishers: list[Callable[[], Any]] = []
        self._held_out: list[Floats] = []
        self._left_out: dict[str, str] = {}
        if examples.constraints:
            self._leave_out_unconstrained()

    def run(self) -> Selected:
        for candidate in self._in_order():
            if reason := self._evaluate(candidate):
                self._left_out[candidate.recipe.name] = reason
        task, kept = self._task, self._worth_keeping()
        finishing = compress(zip(self._members, self._finishers, strict=True), kept)
        members = [replace(member, model=finish()) for member, finish in finishing]
        of_members = list(compress(self._held_out, kept))
        useless = {member.name: NO_GAIN for member in compress(self._members, ~kept)}
        mixer = task.mix(of_members, self._rows)

        # The mixture is learned too, so each fold is scored with that of its training rows.
        held_out = np.zeros_like(of_members[0])
        for train, test in self._folds:
            of_fold = np.stack([predicted[test] for predicted in of_members])
            held_out[test] = task.mix(of_members, train).apply(of_fold)
        pairs = self._pairs if any(member.takes_pairs for member in members) else []
        return Selected(members, mixer, pairs, useless | self._left_out, held_out)

    def _leave_out_unconstrained(self) -> None:
        """Calibrating and mixing keep the members' order, so the pool is monotone if they are."""
        for candidate in [x for x in self._seeds if not honours_monotone(x.make())]:
            self._left_out[candidate.recipe.name] = NOT_MONOTONE
            del self._seeds[candidate]
        if not self._seeds:
            raise OptionError(
                f"None of auto's members can honour --monotone: {listing(self._left_out)}. Add "
                "boosting, network or default to --members."
            )

    def _worth_keeping(self) -> Mask:
        of_weight = shares(self._task.mix(self._held_out, self._rows))
        kept = of_weight >= min(roster.NEGLIGIBLE_SHARE, of_weight.max())
        if len(self._rows) <= roster.MANY_ROWS:
            return kept
        loss = self._task.loss(list(compress(self._held_out, kept)), self._rows)
        for position in np.argsort(of_weight, kind="stable")[np.count_nonzero(~kept) : -1]:
            others = kept & (np.arange(len(kept)) != position)
            without = self._task.loss(list(compress(self._held_out, others)), self._rows)
            if without <= (1 + roster.NEGLIGIBLE_GAIN) * loss:
                kept, loss = others, without
        return kept

    def _in_order(self) -> list[Candidate]:
        """A trial needs members to be judged against, and a time limit needs a first member."""
        budget, deadline = self._budget, current_deadline()

        def place(candidate: Candidate) -> tuple[bool, bool]:
            if not deadline.is_limited:
                return False, candidate.on_trial
            seconds = budget.seconds(candidate.recipe, budget.full(candidate.recipe))
            return not candidate.recipe.is_fallback, seconds > _CHEAP_SHARE * deadline.left

        return sorted(self._seeds, key=place)

    def _evaluate(self, candidate: Candidate) -> str | None:
        """Make it a member, or give the reason why not. The first always becomes one."""
        recipe, budget, is_first = candidate.recipe, self._budget, not self._members
        if budget.plan(recipe, self._seconds_for(candidate), is_first) is None:
            return NO_TIME
        examples = self._with_pairs() if recipe.takes_pairs else self._examples
        examples, hidden = (
            (self._with_scores, ()) if recipe.reads_text else (examples, self._hidden)
        )
        with time_limit(self._seconds_for(candidate)) as deadline:
            if (plan := budget.plan(recipe, deadline.left, is_first)) is None:
                return NO_TIME
            model = self._build(candidate, plan, is_final=False)
            is_untimed = deadline.is_limited and recipe.seconds is None and not is_first
            if is_untimed and not budget.ends_in_time(model, plan, deadline.left):
                return NO_TIME
            fit = self._fit_at_once if fits_own_folds(model) else self._fit_by_fold
            outcome = fit(candidate, model, examples, plan)
        if isinstance(outcome, str):
            return outcome
        finish, predicted = outcome
        # The fit on all rows can wait until the member is kept, unless time may run out by then.
        self._finishers.append(finish := cache(finish))
        if deadline.is_limited:
            finish()
        calibration = self._task.calibrate(predicted, self._rows, recipe.is_coarse)
        score = self._task.score(predicted)
        self._members.append(
            Member(recipe.name, None, calibration, score, recipe.takes_pairs, hidden)
        )
        self._held_out.append(calibration.apply(predicted))
        return None

    def _seconds_for(self, candidate: Candidate) -> float:
        share = candidate.recipe.time_share if len(self._seeds) > 1 else 1.0
        return share * self._budget.left(len(self._members))

    def _build(self, candidate: Candidate, plan: Plan, is_final: bool) -> Any:
        recipe = candidate.recipe
        options = recipe.options(plan.shape, plan.effort)
        if is_final:
            options |= recipe.final_options(plan.shape, plan.effort)
        model = new_member(candidate.make(**options), self._seeds[candidate])
        # Otherwise the folds share the threads.
        if (is_final or fits_own_folds(model)) and model.get_params().get("n_jobs", 1) is None:
            model.set_params(n_jobs=self._n_jobs)
        return model

    def _fit_at_once(
        self, candidate: Candidate, model: Any, examples: Examples, plan: Plan
    ) -> _Outcome:
        """For a model that runs its own folds, and stops by the deadline if it takes steps."""
        if candidate.on_trial and self._members and not current_deadline().is_limited:
            trial = plan.folds.single()
            _, predicted = fit_with_held_out(model, examples, trial)
            if not self._is_promising(candidate, plan, predicted):
                return NO_GAIN
        fitted, predicted = fit_with_held_out(model, examples, plan.folds, self._n_jobs)
        return lambda: fitted, predicted

    def _fit_by_fold(
        self, candidate: Candidate, model: Any, examples: Examples, plan: Plan
    ) -> _Outcome:
        """The first fold goes ahead alone only where it may save the others."""
        folds, deadline = plan.folds, current_deadline()
        is_tentative = self._members and (candidate.on_trial or deadline.is_limited)
        first, before = folds.holdout() if is_tentative else folds.tested, deadline.spent
        predicted = cross_fit(model, examples, folds, self._n_jobs, first)
        if (rest := folds.tested & ~first).any():
            if (deadline.spent - before) * (len(folds) + 1) > deadline.left:
                return NO_TIME
            if candidate.on_trial and not self._is_promising(candidate, plan, predicted):
                return NO_GAIN
            predicted += cross_fit(model, examples, folds, self._n_jobs, rest)
        rows = folds.final_rows()
        learned = examples if len(rows) == len(examples) else examples.take(rows)
        return partial(self._build(candidate, plan, is_final=True)._fit_encoded, learned), predicted

    def _is_promising(self, candidate: Candidate, plan: Plan, predicted: Floats) -> bool:
        rows = np.flatnonzero(plan.folds.holdout())
        own = self._task.calibrate(predicted, rows, candidate.recipe.is_coarse).apply(predicted)
        before = self._task.loss(self._held_out, rows)
        return self._task.loss([own, *self._held_out], rows) < (1 - roster.PROMISING_GAIN) * before

    def _with_pairs(self) -> Examples:
        if self._paired is None:
            with time_share(_PILOT_SHARE) as deadline:
                has_time = deadline.left > _PILOT_SECONDS * self._shape.scores
                self._pairs = self._find_pairs() if has_time else []
            self._paired = paired_examples(self._examples, self._pairs)
        return self._paired

    def _find_pairs(self) -> list[Pair]:
        examples, (fewest, most) = self._examples, roster.PILOT_ROWS
        if len(examples) <= max(fewest, 200 * self._shape.outputs) or self._shape.outputs > 10:
            return []
        sample = examples.take(random_generator(self._seed).permutation(len(examples))[:most])
        if len(columns := measured_columns(sample.table)) < 2:
            return []
        pilot = self._task.learners["boosting"](**roster.PILOT, n_jobs=self._n_jobs)
        halves = inner_folds(sample, 2, self._seed)
        _, predicted = fit_with_held_out(new_member(pilot, self._seed), sample, halves)
        # A group's rows share their residuals, which would pass for an effect.
        rows = halves.tested if sample.groups is None else np.sort(first_of_each(sample.groups))
        residuals = self._task.residuals(sample, predicted)[rows]
        return find_pairs(sample.table.take(rows), columns, residuals, sample.directions)


def shares(mixer: Mixer) -> Floats:
    return mixer.weights / (mixer.weights.sum() or 1)
