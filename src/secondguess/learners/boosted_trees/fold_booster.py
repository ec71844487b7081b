"""One fold's boosting, advanced a few rounds at a time, and the model that it leaves."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from secondguess.core.splitting.folds import Fold
from secondguess.learners.boosted_trees.target_encoding import (
    TargetEncoding,
    encoded_targets,
    fit_target_encodings,
)
from secondguess.learners.boosted_trees.tree_arrays import TreeArrays, read_trees
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import OptionError
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# LightGBM keeps these for each thread, and a run may go on in another. The folds share the
# threads, so that their number changes nothing.
_OF_THIS_THREAD = {"num_threads": 1, "verbosity": -1}


@dataclass(frozen=True, eq=False)
class FoldModel:
    """The trees read the table's columns, and then the target encodings (``leanings``)."""

    trees: TreeArrays
    leanings: tuple[TargetEncoding, ...]

    def scores(self, table: Table, keys: list[Indices]) -> Floats:
        return self.trees.scores(self.matrix(table, keys))

    def matrix(self, table: Table, keys: list[Indices]) -> Floats:
        return _matrix(table, self.leanings, keys)


class FoldBooster:
    """Boosting on a fold's training rows, which reports on its ``held`` ones."""

    def __init__(
        self,
        examples: Examples,
        keys: list[Indices],
        settings: dict[str, Any],
        fold: Fold,
        seed: int,
    ) -> None:
        lightgbm = load_lightgbm()
        self.held = held = fold.test
        # A lone row has no others to be predicted from.
        fold = fold if len(fold.train) else Fold(held, held)
        training, rng = examples.take(fold.train), np.random.default_rng(seed)
        truths = encoded_targets(examples)[fold.train]
        fitted = fit_target_encodings([each[fold.train] for each in keys], training, truths, rng)
        self.encodings = tuple(encoding for encoding, _ in fitted)
        matrix = np.hstack([training.table.cells, *(columns for _, columns in fitted)])
        settings = settings | _OF_THIS_THREAD | {"seed": seed >> 1}
        # LightGBM takes tiny numbers for zero. Powers of two rescale without rounding.
        self.units = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(matrix), initial=0))[1] - 1)
        self.units[nominal := np.flatnonzero(training.table.schema.is_nominal)] = 1
        rows = lightgbm.Dataset(
            matrix / self.units,
            training.y,
            weight=training.weights / training.weights.mean(),
            categorical_feature=nominal[training.table.schema.n_values[nominal] > 2].tolist(),
            params=settings,
        )
        self.booster = lightgbm.Booster(settings, rows)
        self._is_binary = settings["objective"] == "binary"
        self.can_split = any(map(rows.feature_num_bin, range(rows.num_feature())))
        self.n_scores = self.booster.num_model_per_iteration()
        held_matrix = _matrix(examples.table.take(held), self.encodings, [x[held] for x in keys])
        self.booster.add_valid(
            rows.create_valid(held_matrix / self.units, examples.y[held]), "held out"
        )

    def advance(self, rounds: int) -> Floats:
        if self.can_split:  # With no usable column, LightGBM aborts on any reset.
            self.booster.reset_parameter(_OF_THIS_THREAD)
        for _ in range(rounds):
            self.booster.update()
        # LightGBM keeps the held rows' outputs up to date, but shows them only to a metric.
        seen: list[Floats] = []

        def look(outputs: Floats, _: object) -> list[Any]:
            seen.append(outputs)
            return []

        self.booster.eval_valid(look)
        return np.column_stack([1 - seen[0], seen[0]] if self._is_binary else seen)

    def model(self, rounds: int) -> FoldModel:
        trees = read_trees(self.booster.model_to_string(rounds), self.units, self.n_scores)
        return FoldModel(trees, self.encodings)


def load_lightgbm() -> Any:
    """Only when needed, so that small tables and saved models never wait for it."""
    try:
        import lightgbm
    except OSError as error:
        raise OptionError(
            f"LightGBM cannot load its library ({error!s:.200}). It needs OpenMP: run "
            "`apt install libgomp1` on Debian or Ubuntu, or `brew install libomp` on macOS. "
            "Or choose a model other than auto, such as forest."
        ) from error
    return lightgbm


def _matrix(table: Table, encodings: tuple[TargetEncoding, ...], keys: list[Indices]) -> Floats:
    if not encodings:
        return table.cells
    return np.hstack([table.cells, *(x.of(each) for x, each in zip(encodings, keys, strict=True))])
