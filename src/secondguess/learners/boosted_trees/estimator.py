"""Gradient-boosted trees, by LightGBM: a model for each fold, all stopped at the same round."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from typing import Any, ClassVar, NamedTuple

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.regressor import TableRegressor
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Fold, Folds, inner_folds
from secondguess.learners.boosted_trees.driver import ONE_AGAINST_REST, BoostingRun, class_objective
from secondguess.learners.boosted_trees.encodings import (
    MANY_VALUES,
    Crossing,
    TargetEncoding,
    axis_of,
    class_residuals,
    encoded_targets,
    find_crossings,
    fit_target_encodings,
)
from secondguess.learners.boosted_trees.quantiles import QuantileSteps
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.learners.score_losses import ScoreLoss
from secondguess.learners.target_scale import scale_for
from secondguess.runtime.arrays import Floats, Indices, Mask, softmax
from secondguess.runtime.deadline import current_deadline, time_share
from secondguess.runtime.parallel import (
    Seed,
    in_threads,
    random_generator,
    spawn_seeds,
    threads_for,
)
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class FoldModel:
    """The trees read the table's columns, and then the target encodings (``leanings``)."""

    trees: TreeArrays
    leanings: tuple[TargetEncoding, ...]

    def scores(self, table: Table, keys: list[Indices]) -> Floats:
        return self.trees.scores(self.matrix(table, keys))

    def matrix(self, table: Table, keys: list[Indices]) -> Floats:
        return _matrix(table, self.leanings, keys)


class FoldBooster(BoostingRun):
    """Boosting on a fold's training rows, which reports on its ``held`` ones."""

    def __init__(
        self,
        examples: Examples,
        keys: list[Indices],
        settings: dict[str, Any],
        fold: Fold,
        seed: int,
    ) -> None:
        self.held = held = fold.test
        # A lone row has no others to be predicted from.
        fold = fold if len(fold.train) else Fold(held, held)
        training, rng = examples.take(fold.train), np.random.default_rng(seed)
        truths = encoded_targets(examples)[fold.train]
        fitted = fit_target_encodings([each[fold.train] for each in keys], training, truths, rng)
        self.encodings = tuple(encoding for encoding, _ in fitted)
        matrix = np.hstack([training.table.cells, *(columns for _, columns in fitted)])
        directions, settings = examples.directions, settings | {"seed": seed >> 1}
        is_categorical = (training.table.schema.n_values > 2) & (directions == 0)
        self._steps: QuantileSteps | None = None
        if directions.any():
            padded = np.pad(directions, (0, matrix.shape[1] - len(directions)))
            settings |= {"monotone_constraints": padded.tolist()}
            if settings["objective"] == "quantile":
                self._steps = QuantileSteps(training.y, training.weights, settings["alpha"])
                settings |= {"objective": "none"}
        super().__init__(matrix, training.y, is_categorical, settings, training.weights)
        self._is_binary = settings["objective"] == "binary"
        held_matrix = _matrix(examples.table.take(held), self.encodings, [x[held] for x in keys])
        self.watch(held_matrix, examples.y[held])

    def advance(self, rounds: int) -> Floats:
        self.move_to_this_thread()
        self.grow(rounds, self._steps)
        outputs = self.watched_outputs() + (self._steps.start if self._steps else 0)
        return np.column_stack([1 - outputs, outputs] if self._is_binary else [outputs])

    def model(self, rounds: int) -> FoldModel:
        trees = self.trees(rounds)
        return FoldModel(self._steps.with_start(trees) if self._steps else trees, self.encodings)


def _matrix(table: Table, encodings: tuple[TargetEncoding, ...], keys: list[Indices]) -> Floats:
    if not encodings:
        return table.cells
    return np.hstack([table.cells, *(x.of(each) for x, each in zip(encodings, keys, strict=True))])


_ROUNDS_AT_ONCE = 10
# At a lower rate there may be more.
_MAX_TREES, _USUAL_RATE = 2500, 0.075
# Each fit that chooses the depth: its rate, and its shares of those trees and of a time limit.
_TRIAL_RATE, _TRIAL_LENGTH, _TRIAL_SHARE = 0.2, 0.2, 0.05
# The fall of the log loss for which deeper trees are taken.
_CLEAR_GAIN = 0.003
# Deep trees need few rounds, so up to this many rows they can afford half the rate.
_FEW_ROWS = 10_000
# A smaller fall of the log loss is not worth more trees.
_NEGLIGIBLE = 2e-4
_MAX_STATISTICS = 32
_MAX_CROSSED_COLUMNS = 12
_ROWS_FOR_CROSSINGS = (5000, 100_000)
_PILOT_ROUNDS = 60
# The search for crossings takes about this long for a row and a score, and this share of a limit.
_SEARCH_SECONDS, _SEARCH_SHARE = 5e-5, 0.2
# The rest of a time limit is for reading the trees and, in time order, for the last fit.
_GROWING_SHARE, _GROWING_SHARE_IN_TIME = 0.9, 0.6


def best_round(
    advance: Callable[[int], Floats],
    log_loss: Callable[[Floats], float],
    n_scores: int,
    length: float = 1.0,
) -> tuple[Floats, int]:
    """Grow until the held-out loss stops falling. Gives the best outputs, and their rounds."""
    most = max(int(length * _MAX_TREES) // n_scores, 10 * _ROUNDS_AT_ONCE)
    held_out, best_loss, rounds, best = np.empty(0), np.inf, 0, 0
    for more in current_deadline().batches(most, _ROUNDS_AT_ONCE):
        outputs, rounds = advance(more), rounds + more
        if (loss := log_loss(outputs)) < best_loss - _NEGLIGIBLE:
            held_out, best_loss, best = outputs, loss, rounds
        if rounds >= 1.15 * best + _ROUNDS_AT_ONCE:
            break
    return held_out, best


class BoostingTask(NamedTuple):
    """The rows as LightGBM learns them. The functions take its outputs for all of them."""

    examples: Examples
    log_loss: Callable[[Floats], float]
    outputs: Callable[[Floats], Floats]


class Boosting(CrossFittingModel):
    """The folds that give the held-out outputs also choose the rounds, and are the model.

    Folds in time order all lack the latest rows, so the model is then one more fit, on all rows.
    The rounds stop early at the current deadline. Each tree gets ``column_share`` of the columns
    and ``row_share`` of the rows, and each split ``split_share`` of the tree's columns.
    """

    _honours_monotone = True
    _upgrades: ClassVar = [
        Upgrade("portfolio", add={"split_share": 1.0, "row_share": 1.0, "try_deeper": False})
    ]

    def __init__(
        self,
        *,
        learning_rate: float = 0.1,
        n_leaves: int = 31,
        leaf_rows: int = 20,
        column_share: float = 0.5,
        split_share: float = 1.0,
        row_share: float = 1.0,
        ridge: float = 3.0,
        extra_trees: bool = False,
        find_crossings: bool = True,
        try_deeper: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.learning_rate = learning_rate
        self.n_leaves = n_leaves
        self.leaf_rows = leaf_rows
        self.column_share = column_share
        self.split_share = split_share
        self.row_share = row_share
        self.ridge = ridge
        self.extra_trees = extra_trees
        self.find_crossings = find_crossings
        self.try_deeper = try_deeper
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _objective_settings(self, examples: Examples) -> dict[str, Any]:
        """LightGBM's settings for this kind of target."""
        raise NotImplementedError

    def _residuals(self, examples: Examples, outputs: Floats) -> Floats:
        """What LightGBM's outputs miss of each of the ``encoded_targets``."""
        raise NotImplementedError

    def _boosting_task(self, examples: Examples, tested: Mask) -> BoostingTask:
        """This also fixes the target's scale."""
        raise NotImplementedError

    def _labels_to_boost(self, examples: Examples) -> Floats:
        return examples.y

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        trial = self._boosting_task(examples, folds.holdout()) if self.try_deeper else None
        examples, log_loss, outputs = self._boosting_task(examples, folds.tested)
        self.crossings_ = self._choose_crossings(examples)
        settings = self._settings(examples)
        if trial is not None:
            settings = self._with_better_depth(settings, trial, folds.single())
        runs = self._start(examples, folds, self.crossings_, settings)
        with time_share(_GROWING_SHARE_IN_TIME if folds.forward else _GROWING_SHARE):
            advance = partial(self._advance, runs, examples)
            length = max(_USUAL_RATE / self.learning_rate, 1)
            held_out, self.n_rounds_ = best_round(advance, log_loss, runs[0].n_scores, length)
        if folds.forward:
            runs = [self._refit(examples, folds, settings)]
        self.models_ = [run.model(self.n_rounds_) for run in runs]
        return outputs(held_out)

    def _with_better_depth(
        self, usual: dict[str, Any], task: BoostingTask, fold: Folds
    ) -> dict[str, Any]:
        """Where there is little noise, deep trees with tiny leaves win. Hasty fits tell."""

        def loss(settings: dict[str, Any]) -> float:
            hasty = settings | {"learning_rate": _TRIAL_RATE}
            runs = self._start(task.examples, fold, self.crossings_, hasty)
            with time_share(_TRIAL_SHARE):
                advance = partial(self._advance, runs, task.examples)
                outputs, _ = best_round(advance, task.log_loss, runs[0].n_scores, _TRIAL_LENGTH)
            return task.log_loss(outputs)

        deeper = usual | {
            "num_leaves": 4 * self.n_leaves,
            "min_data_in_leaf": 1,
            "feature_fraction": min(2 * self.column_share * self.split_share, 1.0),
            "feature_fraction_bynode": 1.0,
        }
        if loss(deeper) >= loss(usual) - _CLEAR_GAIN:
            return usual
        is_cheap = len(task.examples) <= _FEW_ROWS
        return deeper | {"learning_rate": self.learning_rate / (2 if is_cheap else 1)}

    def _refit(self, examples: Examples, folds: Folds, settings: dict[str, Any]) -> FoldBooster:
        keys = [crossing.keys(examples.table) for crossing in self.crossings_]
        rows, (seed,) = folds.final_rows(), spawn_seeds(self.random_state, 1)
        # A booster needs a row to report on. Nobody reads it.
        run = FoldBooster(examples, keys, settings, Fold(rows, rows[:1]), seed)
        run.advance(self.n_rounds_)
        return run

    def _scores(self, table: Table) -> Floats:
        keys = [crossing.keys(table) for crossing in self.crossings_]
        n_jobs = threads_for(len(table), self.n_jobs)
        scores = in_threads(lambda model: model.scores(table, keys), self.models_, n_jobs)
        return reduce(np.add, scores) / len(self.models_)

    def _describe(self) -> str:
        return f"The mean of {len(self.models_)} boosted models, of {self.n_rounds_:,} rounds each."

    def _settings(self, examples: Examples) -> dict[str, Any]:
        return (
            self._objective_settings(examples)
            | ONE_AGAINST_REST
            | {
                "learning_rate": self.learning_rate,
                "num_leaves": self.n_leaves,
                "min_data_in_leaf": self.leaf_rows,
                "feature_fraction": self.column_share,
                "feature_fraction_bynode": self.split_share,
                "bagging_fraction": self.row_share,
                "bagging_freq": int(self.row_share < 1),
                "lambda_l2": self.ridge,
                "extra_trees": self.extra_trees,
            }
        )

    def _choose_crossings(self, examples: Examples) -> list[Crossing]:
        table, n_encoded = examples.table, encoded_targets(examples).shape[1]
        room, n_values = _MAX_STATISTICS // (n_encoded + 1), table.schema.n_values
        # A cell's mean target may go up and down with any of its columns.
        is_free = examples.directions == 0
        wide = [x for x in np.argsort(-n_values, kind="stable") if n_values[x] >= MANY_VALUES]
        wide = [column for column in wide if is_free[column]]
        crossings = [Crossing((axis_of(table, int(column)),)) for column in wide[:room]]
        fewest, most = _ROWS_FOR_CROSSINGS
        a_row = _SEARCH_SECONDS * n_encoded * max(len(n_values) / 30, 1)
        most = int(min(most, len(examples), _SEARCH_SHARE * current_deadline().left / (a_row or 1)))
        if most < fewest or len(crossings) == room or not (self.find_crossings and is_free.any()):
            return crossings

        sample = examples.take(random_generator(self.random_state).permutation(len(table))[:most])
        settings = self._settings(sample) | {"learning_rate": 0.15, "num_leaves": 31}
        halves = inner_folds(sample, 2, 0)
        pilots = self._start(sample, halves, crossings, settings)
        residuals = self._residuals(sample, self._advance(pilots, sample, _PILOT_ROUNDS))
        gains = sum(run.feature_importance("gain")[: len(n_values)] for run in pilots)
        # What trees find of a column of many values understates it.
        promising = np.argsort(-gains * (1 + n_values), kind="stable")
        promising = promising[is_free[promising]][:_MAX_CROSSED_COLUMNS]
        axes = [axis_of(sample.table, int(column)) for column in promising]
        rows = halves.tested
        if sample.groups is not None:
            # A group's rows share their residuals, which would pass for the effect of a cell.
            rows = np.zeros(len(sample), bool)
            rows[np.unique(sample.groups, return_index=True)[1]] = True
        room -= len(crossings)
        return crossings + find_crossings(sample.table.take(rows), axes, residuals[rows], room)

    def _start(
        self, examples: Examples, folds: Folds, crossings: list[Crossing], settings: dict[str, Any]
    ) -> list[FoldBooster]:
        keys = [crossing.keys(examples.table) for crossing in crossings]
        start = partial(FoldBooster, examples, keys, settings)
        jobs = zip(folds, spawn_seeds(self.random_state, len(folds)), strict=True)
        return list(in_threads(lambda job: start(*job), jobs, self.n_jobs))

    def _advance(self, runs: list[FoldBooster], examples: Examples, rounds: int) -> Floats:
        """Grow every fold's trees further, and give the held-out outputs."""
        outputs = np.zeros((len(examples), examples.n_outputs))
        grown = in_threads(lambda run: run.advance(rounds), runs, self.n_jobs)
        for run, of_fold in zip(runs, grown, strict=True):
            outputs[run.held] = of_fold
        return outputs


# A lone score is that of the second class.
_TWO_CLASSES = np.array([0.0, 1.0])


class BoostedTrees(Boosting, TableClassifier):
    """Each round grows a tree for each class, or one for two classes."""

    _upgrades: ClassVar = [
        Upgrade("roster", add={"extra_trees": False, "find_crossings": True}, remove=["time_limit"])
    ]

    def _boosting_task(self, examples: Examples, tested: Mask) -> BoostingTask:
        def log_loss(probabilities: Floats) -> float:
            of_truth = probabilities[tested, examples.y[tested]]
            return -float(np.average(np.log(of_truth + 1e-4), weights=examples.weights[tested]))

        return BoostingTask(examples, log_loss, lambda probabilities: probabilities)

    def _objective_settings(self, examples: Examples) -> dict[str, Any]:
        return class_objective(examples.n_classes)

    def _residuals(self, examples: Examples, outputs: Floats) -> Floats:
        return class_residuals(examples, outputs)

    def _proba(self, table: Table) -> Floats:
        mean = self._scores(table)
        return softmax(mean * _TWO_CLASSES if mean.shape[1] == 1 else mean)


# On the log scale, one huge count would otherwise send its leaf's score off to infinity.
_LARGEST_STEP = 2.0
# In the scaled target's units. A fit that is closer than this is not worth more trees.
_EXACT = 1e-6


class BoostedTreesRegressor(Boosting, TableRegressor):
    """With ``log_scale``, the trees' effects multiply."""

    def __init__(
        self,
        *,
        loss: str | float = "squared",
        log_scale: bool = False,
        learning_rate: float = 0.1,
        n_leaves: int = 31,
        leaf_rows: int = 20,
        column_share: float = 0.5,
        split_share: float = 1.0,
        row_share: float = 1.0,
        ridge: float = 3.0,
        extra_trees: bool = False,
        find_crossings: bool = True,
        try_deeper: bool = False,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(
            learning_rate=learning_rate,
            n_leaves=n_leaves,
            leaf_rows=leaf_rows,
            column_share=column_share,
            split_share=split_share,
            row_share=row_share,
            ridge=ridge,
            extra_trees=extra_trees,
            find_crossings=find_crossings,
            try_deeper=try_deeper,
            n_jobs=n_jobs,
            random_state=random_state,
        )
        self.loss = loss
        self.log_scale = log_scale

    def _boosting_task(self, examples: Examples, tested: Mask) -> BoostingTask:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        loss = ScoreLoss.of(examples, self._loss, self.scale_)
        self.power_, rows = loss.power, np.flatnonzero(tested)

        def scores(outputs: Floats) -> Floats:
            return outputs if loss.power is None else np.log(outputs + 1e-300)

        def log_loss(outputs: Floats) -> float:
            """That of a normal distribution, with the mean loss for its variance."""
            return math.log(loss.total(scores(outputs[rows]), rows) / len(rows) + _EXACT) / 2

        return BoostingTask(
            examples.with_target(examples.target, self._labels_to_boost(examples)),
            log_loss,
            lambda outputs: self.scale_.predictions(scores(outputs)) * tested[:, None],
        )

    def _labels_to_boost(self, examples: Examples) -> Floats:
        """Rows other than those that chose the log scale may have no logarithm."""
        if self.power_ is not None:  # LightGBM refuses a fold whose targets are all zero.
            return np.maximum(self.scale_.scaled(examples.y), _EXACT)
        least = self.scale_.unit * 1e-300 if self.scale_.is_log else -np.inf
        return self.scale_.scores(np.maximum(examples.y, least))

    def _objective_settings(self, examples: Examples) -> dict[str, Any]:
        if (quantile := self._loss.quantile) is not None:
            return {"objective": "quantile", "alpha": quantile}
        if self.power_ is None:
            return {"objective": "regression"}
        if self.power_ == 2:  # LightGBM's Tweedie loss stops short of this power.
            return {"objective": "gamma", "max_delta_step": _LARGEST_STEP}
        return {
            "objective": "tweedie",
            "tweedie_variance_power": self.power_,
            "max_delta_step": _LARGEST_STEP,
        }

    def _residuals(self, examples: Examples, outputs: Floats) -> Floats:
        """Centred, as those of a quantile are not."""
        residuals = examples.y[:, None] - outputs
        return residuals - residuals.mean()

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.predictions(self._scores(table)[:, 0])
