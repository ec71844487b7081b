"""The one place that calls LightGBM to grow trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


def units_of(cells: Floats, is_categorical: Mask) -> Floats:
    """LightGBM takes tiny numbers for zero. Powers of two rescale without rounding."""
    units = np.ldexp(1.0, np.frexp(np.fmax.reduce(np.abs(cells), initial=0))[1] - 1)
    units[np.flatnonzero(is_categorical)] = 1
    return units


def _with_a_row_above(cells: Floats, categorical: list[int]) -> Floats:
    """LightGBM never draws the threshold below a column's last bin, so that one is left empty.

    Otherwise the two highest of a few values could never be told apart.
    """
    above = np.fmax.reduce(cells, initial=0) + 1
    above[categorical] = cells[0, categorical]
    return np.vstack([cells, above])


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
        self._units = units_of(cells, is_categorical)
        cells, categorical = cells / self._units, np.flatnonzero(is_categorical).tolist()
        bins = None
        if settings.get("extra_trees"):
            settings |= {"min_data_in_bin": 1}
            typical = _with_a_row_above(cells, categorical)
            bins = lightgbm.Dataset(typical, categorical_feature=categorical, params=settings)
        self._rows = rows = lightgbm.Dataset(
            cells,
            y,
            reference=bins,
            weight=None if weights is None else weights / weights.mean(),
            init_score=start,
            categorical_feature=categorical,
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
        rows = self._rows.create_valid(cells / self._units, y, params=self._rows.get_params())
        self.booster.add_valid(rows, "held out")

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


@dataclass
class _Batch:
    """One of LightGBM's ``Sequence``s, which it asks once for ``batch_size`` rows."""

    batch_size: int
    load: Callable[[], Floats]

    def __len__(self) -> int:
        return self.batch_size

    def __getitem__(self, rows: slice) -> Floats:
        return np.ascontiguousarray(self.load()[rows])


class BatchedRun(BoostingRun):
    """On rows that are binned a batch at a time, so that only their bins are held.

    The ``typical`` rows fix the bins, which are then the same on every machine. All cells are in
    their ``units_of`` already. Each batch is its number of rows, and what loads them.
    """

    def __init__(
        self,
        typical: Floats,
        is_categorical: Mask,
        batches: Sequence[tuple[int, Callable[[], Floats]]],
        y: Floats,
        weights: Floats,
        settings: dict[str, Any],
    ) -> None:
        lightgbm = load_lightgbm()
        lightgbm.Sequence.register(_Batch)
        # A value that is too rare for a leaf in the typical rows may not be in all of them.
        self._settings = _ALWAYS | settings | {"feature_pre_filter": False}
        self._units = np.ones(typical.shape[1], typical.dtype)
        categorical = np.flatnonzero(is_categorical).tolist()
        bins = lightgbm.Dataset(typical, categorical_feature=categorical, params=self._settings)
        self._rows = lightgbm.Dataset(
            [_Batch(*batch) for batch in batches],
            y,
            reference=bins.construct(),
            weight=None if (weights == 1).all() else weights,
            categorical_feature=categorical,
            params=bins.get_params(),
        ).construct()

    def start(self, machines: list[str], rank: int) -> None:
        """``machines`` are the addresses of all that take part, unless this one is alone."""
        settings = self._settings
        if machines:
            settings = settings | {
                "tree_learner": "data",
                "machines": ",".join(machines),
                "num_machines": len(machines),
                "local_listen_port": int(machines[rank].rpartition(":")[2]),
            }
        self.booster = load_lightgbm().Booster(settings, self._rows)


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
