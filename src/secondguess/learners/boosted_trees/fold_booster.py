"""One fold's boosting, advanced a few rounds at a time, and the model that it leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.core.splitting.folds import Fold
from secondguess.learners.boosted_trees.driver import BoostingRun
from secondguess.learners.boosted_trees.target_encoding import (
    TargetEncoding,
    encoded_targets,
    fit_target_encodings,
)
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays
from secondguess.runtime.arrays import Floats, Indices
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
        is_categorical, settings = (
            training.table.schema.n_values > 2,
            settings | {"seed": seed >> 1},
        )
        super().__init__(matrix, training.y, is_categorical, settings, training.weights)
        self._is_binary = settings["objective"] == "binary"
        held_matrix = _matrix(examples.table.take(held), self.encodings, [x[held] for x in keys])
        self.watch(held_matrix, examples.y[held])

    def advance(self, rounds: int) -> Floats:
        self.move_to_this_thread()
        self.grow(rounds)
        outputs = self.watched_outputs()
        return np.column_stack([1 - outputs, outputs] if self._is_binary else [outputs])

    def model(self, rounds: int) -> FoldModel:
        return FoldModel(self.trees(rounds), self.encodings)


def _matrix(table: Table, encodings: tuple[TargetEncoding, ...], keys: list[Indices]) -> Floats:
    if not encodings:
        return table.cells
    return np.hstack([table.cells, *(x.of(each) for x, each in zip(encodings, keys, strict=True))])
