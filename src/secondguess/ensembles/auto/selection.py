"""Selecting and weighing the pool's members in the time that is left, for any kind of target.

Each candidate is cross-fitted, unless it is too slow or too weak.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import compress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from secondguess.core.estimators.members import new_member
from secondguess.core.estimators.monotone import honours_monotone
from secondguess.core.splitting.copies import first_of_each
from secondguess.core.splitting.crossfit import cross_fit, fit_with_held_out, fits_own_folds
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.auto import roster, second_level
from secondguess.ensembles.auto.budget import Budget, Plan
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
from secondguess.ensembles.auto.portfolio import Portfolio, Tried
from secondguess.ensembles.auto.roster import BEST, Recipe
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.deadline import current_deadline, now, time_limit, time_share
from secondguess.runtime.errors import OptionError, counted, listing
from secondguess.runtime.parallel import Seed, random_generator, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples

NO_GAIN, NO_TIME, NOT_MONOTONE = "no gain", "no time", "not monotone"
# Under a time limit, candidates that take at most this share of it go ahead of the others.
_CHEAP_SHARE = 0.1
# The pilot's share of the time, and the seconds that it needs at least for each of its scores.
_PILOT_SHARE, _PILOT_SECONDS = 0.05, 0.3
# The portfolio's share of the time that the roster leaves, and the most of that for one setting.
_PORTFOLIO_SHARE, _SETTING_SHARE = 0.93, 0.35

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
    # For the second level: the names of the members whose predictions are its columns.
    reads: tuple[str, ...] = ()

    _upgrades: ClassVar = [
        Upgrade(
            "any-target",
            rename={"sharpening": "calibration", "accuracy": "score"},
            add={"takes_pairs": False},
        ),
        Upgrade("hidden", add={"hidden": ()}),
        Upgrade("second-level", add={"reads": ()}),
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
        self._effort = wanted = roster.EFFORTS[effort]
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
        self._tried: list[Tried] = []
        if examples.constraints:
            self._leave_out_unconstrained()

    def run(self) -> Selected:
        for candidate in self._in_order():
            if reason := self._evaluate(candidate):
                self._left_out[candidate.recipe.name] = reason
        n_usual = len(self._members)
        if self._effort is BEST and current_deadline().is_limited:
            with time_share(_PORTFOLIO_SHARE):
                self._search_portfolio()
        further = {member.name for member in self._members[n_usual:]}
        if self._effort is BEST:
            self._add_second_level()
        task, kept = self._task, self._worth_keeping()
        finishing = compress(zip(self._members, self._finishers, strict=True), kept)
        members = [replace(member, model=finish()) for member, finish in finishing]
        of_members = list(compress(self._held_out, kept))
        useless = [member.name for member in compress(self._members, ~kept)]
        if n_further := len(further.intersection(useless)):
            useless = [x for x in useless if x not in further]
            useless.append(counted(n_further, "further setting"))
        pairs = self._pairs if any(member.takes_pairs for member in members) else []
        left_out = dict.fromkeys(useless, NO_GAIN) | self._left_out
        # The luckiest of many would flatter the score, so each fold chooses among them all.
        held_out = self._mixed_by_fold(self._held_out if further else of_members)
        return Selected(members, task.mix(of_members, self._rows), pairs, left_out, held_out)

    def _mixed_by_fold(self, of_members: list[Floats]) -> Floats:
        """The mixture is learned too, so each fold is scored with that of its training rows."""
        held_out = np.zeros_like(of_members[0])
        for train, test in self._folds:
            of_fold = np.stack([predicted[test] for predicted in of_members])
            held_out[test] = self._task.mix(of_members, train).apply(of_fold)
        return held_out

    def _shares(self) -> Floats:
        return shares(self._task.mix(self._held_out, self._rows))

    def _search_portfolio(self) -> None:
        seconds, usual = current_deadline().left, sum(x.seconds for x in self._tried)
        portfolio = Portfolio(self._shape, seconds / usual, random_generator(self._seed))
        self._budget = Budget(
            self._examples, self._folds, self._shape, portfolio.effort, self._seed
        )
        while recipe := portfolio.next(self._tried, self._shares(), current_deadline().left):
            candidate = Candidate(recipe, self._task.learners[recipe.learner])
            self._seeds[candidate] = spawn_seeds(self._seed, len(self._seeds) + 1)[-1]
            with time_limit(_SETTING_SHARE * seconds):
                if self._evaluate(candidate):
                    portfolio.close(recipe.learner)

    def _add_second_level(self) -> None:
        if not second_level.suits(self._shape, self._folds):
            return
        leaders = second_level.leaders([x.recipe for x in self._tried], self._shares())
        if len(leaders) < 2:
            return
        plan = self._budget.full(recipe := second_level.RECIPE)
        if self._budget.seconds(recipe, plan) > (seconds := self._budget.left(len(self._members))):
            self._left_out[recipe.name] = NO_TIME
            return
        table = second_level.table_of([self._held_out[x] for x in leaders])
        options = recipe.options(self._shape, self._effort) | {"n_jobs": self._n_jobs}
        model = new_member(self._task.learners[recipe.learner](**options), self._seed)
        with time_limit(seconds):
            fitted, predicted = fit_with_held_out(
                model, self._examples.with_table(table), plan.folds
            )
        n_outputs = self._shape.outputs
        if least := second_level.spurious_gain(self._examples.table, n_outputs, len(plan.folds)):
            task, rows, others = self._task, self._rows, self._held_out
            own = task.calibrate(predicted, rows, recipe.is_coarse).apply(predicted)
            if task.loss(others, rows) - task.loss([*others, own], rows) < least:
                self._left_out[recipe.name] = NO_GAIN
                return
        reads = tuple(self._members[x].name for x in leaders)
        self._admit(recipe, lambda: fitted, predicted, self._hidden, reads)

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
        of_weight = self._shares()
        kept = of_weight >= min(roster.NEGLIGIBLE_SHARE, of_weight.max())
        if len(self._rows) > roster.MANY_ROWS:
            kept = self._without_negligible_gains(kept, of_weight)
        read = {name for member in compress(self._members, kept) for name in member.reads}
        return kept | [member.name in read for member in self._members]

    def _without_negligible_gains(self, kept: Mask, of_weight: Floats) -> Mask:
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
        start = now()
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
        finish = cache(finish)
        if deadline.is_limited:
            finish()
        self._admit(recipe, finish, predicted, hidden)
        self._tried.append(Tried(recipe, now() - start))
        return None

    def _admit(
        self,
        recipe: Recipe,
        finish: Callable[[], Any],
        predicted: Floats,
        hidden: tuple[int, ...],
        reads: tuple[str, ...] = (),
    ) -> None:
        calibration = self._task.calibrate(predicted, self._rows, recipe.is_coarse)
        score = self._task.score(predicted)
        self._members.append(
            Member(recipe.name, None, calibration, score, recipe.takes_pairs, hidden, reads)
        )
        self._finishers.append(finish)
        self._held_out.append(calibration.apply(predicted))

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
