"""Small boosted trees that start from the old model's recalibrated scores."""

from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Fold, Folds
from secondguess.ensembles.correction.candidates import (
    Adjustment,
    Offset,
    directions_of,
    fit_offset,
    old_scores,
)
from secondguess.ensembles.correction.links import Link, NumberLink
from secondguess.learners.boosted_trees.driver import ONE_AGAINST_REST, BoostingRun, class_objective
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_ROUNDS_AT_ONCE = 10
_MAX_ROUNDS, _MAX_TREES = 600, 2100
# A smaller fall of the loss, in nats, is not worth more trees.
_NEGLIGIBLE = 2e-4


@dataclass(frozen=True, eq=False)
class OffsetTrees:
    start: Offset
    trees: TreeArrays

    def scores(self, table: Table) -> Floats:
        scores = self.start.scores(old_scores(table, len(self.start.shifts)))
        # Of two classes, the trees score only the second.
        scores[:, -self.trees.n_scores :] += self.trees.scores(table.cells)
        return scores


class BoostedCorrection(CrossFittingModel, Adjustment):
    """The folds choose the number of rounds together, and the model is their mean.

    Folds in time order all lack the latest rows, so the model is then one more fit, on all rows.
    ``refit`` does that in any case, for a smaller model. ``pace`` multiplies the learning rate,
    and divides the most rounds.
    """

    _upgrades: ClassVar = [Upgrade("refit", add={"refit": False})]

    def __init__(
        self, link: Link, *, pace: int = 1, refit: bool = False, random_state: Seed = 0
    ) -> None:
        self.link = link
        self.pace = pace
        self.refit = refit
        self.random_state = random_state

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        seeds = spawn_seeds(self.random_state, len(folds))
        settings = _settings(examples, self.pace, self.link.noise)
        runs = [
            _Run(self.link, examples, fold, settings | {"seed": seed >> 1})
            for fold, seed in zip(folds, seeds, strict=True)
        ]
        most = int(np.clip(_MAX_TREES // examples.n_outputs, 4 * _ROUNDS_AT_ONCE, _MAX_ROUNDS))
        held_out, best_loss, best_rounds = np.empty((0, 0)), np.inf, 0
        for rounds in range(_ROUNDS_AT_ONCE, most // self.pace + 1, _ROUNDS_AT_ONCE):
            tried = np.zeros((len(examples), examples.n_outputs))
            for run in runs:
                tried[run.test] = run.advance()
            loss = self.link.mean_loss(tried, examples, folds.tested)
            if loss < best_loss - _NEGLIGIBLE:
                held_out, best_loss, best_rounds = tried, loss, rounds
            if rounds >= 1.15 * best_rounds + 2 * _ROUNDS_AT_ONCE / self.pace:
                break
        if folds.forward or self.refit:
            rows = folds.final_rows()
            runs = [_Run(self.link, examples, Fold(rows, rows[:1]), settings | {"seed": 0})]
            for _ in range(best_rounds // _ROUNDS_AT_ONCE):
                runs[0].advance()
        self.models_ = [run.model(best_rounds) for run in runs]
        return held_out

    def _scores(self, table: Table) -> Floats:
        return np.asarray(sum(model.scores(table) for model in self.models_)) / len(self.models_)

    def _describe(self) -> str:
        trees = counted(sum(len(model.trees.roots) for model in self.models_), "small tree")
        return f"The old scores, recalibrated, plus {trees}."


class _Run(BoostingRun):
    """One fold's boosting, a few rounds at a time."""

    def __init__(
        self, link: Link, examples: Examples, fold: Fold, settings: dict[str, Any]
    ) -> None:
        training = examples.take(fold.train)
        self.test, self._link, self._start = fold.test, link, fit_offset(link, training)
        scores = self._start.scores(old_scores(examples.table, examples.n_outputs))
        self._scores, self._held = scores[fold.test], examples.table.cells[fold.test]
        start, directions = scores[fold.train], directions_of(examples)
        if directions.any():
            settings = settings | {"monotone_constraints": directions.tolist()}
        super().__init__(
            training.table.cells,
            np.zeros(len(training)) if examples.is_numeric else training.y,
            (examples.table.schema.n_values > 2) & (directions == 0),
            settings,
            training.weights,
            start[:, 1] - start[:, 0] if examples.n_classes == 2 else start.ravel("F"),
        )
        self._gradients = None
        if isinstance(link, NumberLink):
            self._gradients = partial(link.gradient_and_hessian, examples=training)

    def advance(self) -> Floats:
        """The held-out outputs, after more rounds."""
        done = self.booster.current_iteration()
        self.grow(_ROUNDS_AT_ONCE, self._gradients)
        self._scores[:, -self.n_scores :] += self.scores(self._held, done)
        return self._link.outputs(self._scores)

    def model(self, rounds: int) -> OffsetTrees:
        return OffsetTrees(self._start, self.trees(rounds))


def _settings(examples: Examples, pace: int, noise: float) -> dict[str, Any]:
    many = examples.n_classes > 2
    objective = {"objective": "l2"} if examples.is_numeric else class_objective(examples.n_classes)
    return (
        objective
        | ONE_AGAINST_REST
        | {
            "learning_rate": pace * (0.1 if many else 0.05),
            # What an old model gets wrong is simpler than what it knows, so the trees are small.
            "num_leaves": int(np.clip(np.sqrt(len(examples)) / 9, 6, 31)),
            "min_data_in_leaf": 5,
            "lambda_l2": 5.0 * noise,
            "feature_fraction": 0.5,
            "max_bin": 63,
        }
    )
