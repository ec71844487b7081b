"""The one place that calls LightGBM to grow trees."""

from collections.abc import Callable
from typing import Any

import numpy as np

from secondguess.learners.boosted_trees.tree_arrays import TreeArrays, read_trees
from secondguess.runtime.arrays import Floats, Mask, Targets
from secondguess.runtime.errors import OptionError

# LightGBM keeps these for each thread, and a run may go on in another. The folds share the
# threads, so that their number changes nothing.
_OF_THIS_THREAD = {"num_threads": 1, "verbosity": -1}
_ALWAYS = {"metric": "none", "deterministic": True, "force_col_wise": True} | _OF_THIS_THREAD
# One value against the rest, which is all that ``read_trees`` takes. Subsets of values overfit.
ONE_AGAINST_REST = {"max_cat_to_onehot": 2**16}


def class_objective(n_classes: int) -> dict[str, Any]:
    if n_classes > 2:
        return {"objective": "multiclass", "num_class": n_classes}
    return {"objective": "binary"}


class BoostingRun:
    """Boosted trees that grow a few rounds at a time, from the scores in ``start`` if given.

    ``is_categorical`` covers the first columns of ``cells``. The others are numbers.
    """

    def __init__(
        self,
        cells: Floats,
        y: Targets,
        is_categorical: Mask,
        settings: dict[str, Any],
        weights: Floats | None = None,
        start: Floats | None = None,
    ) -> None:
        lightgbm, settings = load_lightgbm(), settings | _ALWAYS
        # LightGBM takes tiny numbers for zero. Powers of two rescale without rounding.
        self._units = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(cells), initial=0))[1] - 1)
        self._units[categorical := np.flatnonzero(is_categorical)] = 1
        self._rows = rows = lightgbm.Dataset(
            cells / self._units,
            y,
            weight=None if weights is None else weights / weights.mean(),
            init_score=start,
            categorical_feature=categorical.tolist(),
            params=settings,
        )
        self.booster = lightgbm.Booster(settings, rows)
        self.n_scores = self.booster.num_model_per_iteration()
        self._can_split = any(map(rows.feature_num_bin, range(rows.num_feature())))

    def move_to_this_thread(self) -> None:
        """This also draws columns afresh, so call it whether or not the thread has changed."""
        if self._can_split:  # With no usable column, LightGBM aborts on any reset.
            self.booster.reset_parameter(_OF_THIS_THREAD)

    def grow(
        self, rounds: int, gradients: Callable[[Floats], tuple[Floats, Floats]] | None = None
    ) -> None:
        """``gradients`` gives a loss's first two derivatives, in place of the objective's."""
        # With no usable column, LightGBM refuses gradients. It then adds nothing.
        custom = (lambda scores, _: gradients(scores)) if gradients and self._can_split else None
        for _ in range(rounds):
            self.booster.update(fobj=custom)

    def scores(self, cells: Floats, first_round: int = 0) -> Floats:
        """What the rounds from ``first_round`` on add up to, of shape (rows, scores)."""
        if first_round and first_round == self.booster.current_iteration():
            return np.zeros((len(cells), self.n_scores))
        added = self.booster.predict(
            cells / self._units, first_round, raw_score=True, num_threads=1
        )
        return np.reshape(added, (-1, self.n_scores))

    def watch(self, cells: Floats, y: Targets) -> None:
        """Keep these rows' outputs up to date, which is quicker than predicting them each time."""
        self.booster.add_valid(self._rows.create_valid(cells / self._units, y), "held out")

    def watched_outputs(self) -> Floats:
        seen: list[Floats] = []

        def look(outputs: Floats, _: object) -> list[Any]:
            seen.append(outputs)
            return []

        self.booster.eval_valid(look)  # LightGBM shows them only to a metric.
        return seen[0]

    def feature_importance(self, kind: str) -> Floats:
        """For each column, by one of LightGBM's measures, such as "gain"."""
        return self.booster.feature_importance(kind)

    def trees(self, rounds: int) -> TreeArrays:
        return read_trees(self.booster.model_to_string(rounds), self._units, self.n_scores)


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
