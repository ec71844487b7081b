"""The self-organising map."""

from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import ClusterMixin
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.versions import Versioned
from secondguess.learners.neural.estimator import public_fit
from secondguess.learners.som.clustering import NO_TRAIT, cluster_traits, group_units
from secondguess.learners.som.training import (
    Points,
    as_cells,
    as_points,
    nearest_units,
    organize,
    principal_plane,
)
from secondguess.runtime.arrays import Floats, Indices, within
from secondguess.runtime.errors import DataError, OptionError, counted, notice
from secondguess.runtime.options import Rule, list_of, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator, single_threaded_blas
from secondguess.table.design import Scale, fit_design
from secondguess.table.encoding import encode
from secondguess.table.estimator import TableTransformer
from secondguess.table.examples import encode_weights
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

# Grouping the units takes a distance for each pair of them.
MAX_UNITS = 4096
# A column's rarer values lie at the same place.
MAX_VALUES = 100
_PLACES = Schema((Column("map_row"), Column("map_column")))
_PAIR = Rule(
    "a pair of whole numbers of at least 1",
    lambda value: list_of(whole(1)).accepts(value) and len(value) == 2,
)


class SelfOrganizingMap(ClusterMixin, TableTransformer, Versioned):
    """A grid of units that learns to lie among a table's rows, with its units grouped in clusters.

    ``predict`` gives each row's cluster, and ``transform`` its place on the grid, where similar
    rows are close together. Numbers are scaled and categorical columns are one-hot coded. A row
    with missing values is placed by the cells that it has.

    Parameters
    ----------
    n_clusters : int or "auto"
        "auto" takes the fewest, from 2 to 8, whose silhouette is within a tenth of the best.
    shape : pair of int or "auto"
        The grid's rows and columns. "auto" gives about 5√rows units, and at most about 400.
    scale : {"standard", "range", "robust", "none"}
        How numbers are put on a common scale.
    final_radius : float
        The neighbourhood's last width, in units. Wider gives a smoother map, further from the rows.
    max_iter : int
        The number of epochs.
    random_state : int, RandomState or None
        The seed of the samples that a large table's early epochs take.
    n_jobs : int or None
        The number of threads. It changes no result.

    Attributes
    ----------
    labels_ : array of shape (rows,)
        Each training row's cluster. Cluster 0 is the largest.
    n_clusters_ : int
    units_ : array of shape (grid rows, grid columns, inputs)
        Each unit's weights, among the scaled numbers and one-hot columns.
    unit_labels_, unit_sizes_ : arrays of shape (grid rows, grid columns)
        Each unit's cluster, and the weight of the training rows that are nearest to it.
    quantization_error_ : float
        The mean distance from a training row to its unit.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "n_clusters": whole(1, MAX_UNITS) | one_of("auto"),
        "shape": _PAIR | one_of("auto"),
        "scale": one_of("standard", "range", "robust", "none"),
        "final_radius": number(at_least=0.01),
        "max_iter": whole(1, 10**6),
    }

    def __init__(
        self,
        n_clusters: int | str = "auto",
        *,
        shape: Sequence[int] | str = "auto",
        scale: Scale = "standard",
        final_radius: float = 0.2,
        max_iter: int = 24,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.shape = shape
        self.scale = scale
        self.final_radius = final_radius
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _check_options(self) -> None:
        super()._check_options()
        if isinstance(self.shape, str):
            return
        n_units = int(self.shape[0]) * int(self.shape[1])
        if n_units > MAX_UNITS:
            raise OptionError(f"A map has at most {MAX_UNITS:,} units, not {n_units:,}.")
        if not isinstance(self.n_clusters, str) and self.n_clusters > n_units:
            raise OptionError(
                f"A map of {counted(n_units, 'unit')} cannot hold {self.n_clusters} clusters. "
                "Give it a larger shape."
            )

    @public_fit
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn the map and its clusters. ``y`` is ignored."""
        self._check_options()
        table = encode(X)
        weights = encode_weights(sample_weight, len(table))
        wanted = None if isinstance(self.n_clusters, str) else int(self.n_clusters)
        if (n_rows := np.count_nonzero(weights)) < (wanted or 1):
            raise DataError(f"{wanted} clusters need as many rows, but n_samples={n_rows}.")
        self.design_ = fit_design(
            table, weights, self.scale, mark_missing=False, max_values=MAX_VALUES
        )
        if not self.design_.width:
            raise DataError("No column has two different values, so there is nothing to cluster.")
        points = as_points(self.design_, table)
        self._organize(points, weights / weights.max(), wanted or 1)
        units, shape = self._flat_units(), self.units_.shape[:2]
        nearest = nearest_units(points.terms(), units, self.n_jobs)
        sizes = np.bincount(nearest, weights, len(units))
        groups = group_units(units, sizes / sizes.max(), wanted)
        self.unit_labels_, self.unit_sizes_ = groups.reshape(shape), sizes.reshape(shape)
        self.labels_, self.n_clusters_ = groups[nearest], int(groups.max()) + 1
        self.quantization_error_ = float(weights @ points.distances(units[nearest]) / weights.sum())
        self.traits_ = cluster_traits(table, weights, self.labels_)
        self.n_iter_ = int(self.max_iter)
        if self.n_clusters_ < (wanted or 1):
            notice(
                f"The rows fall on only {counted(self.n_clusters_, 'unit')} of the map, so there "
                f"are not {wanted} clusters."
            )
        self._remember_schema(table.schema)
        self.output_schema_ = _PLACES
        return self._record_lineage(int(n_rows))

    def _organize(self, points: Points, weights: Floats, n_clusters: int) -> None:
        plane = principal_plane(points.cells, weights)
        if isinstance(self.shape, str):
            shape = plane.shape_for(int(np.count_nonzero(weights)), min(2 * n_clusters, MAX_UNITS))
        else:
            shape = int(self.shape[0]), int(self.shape[1])
        widest = max(max(shape) / 4, 1, self.final_radius)
        radii = np.geomspace(self.final_radius, widest, self.max_iter)[::-1]
        random = random_generator(self.random_state)
        units = organize(points, weights, plane.grid(shape), shape, radii, random, self.n_jobs)
        self.units_ = units.reshape(*shape, -1)

    def predict(self, X: Any) -> Indices:
        """Each row's cluster."""
        nearest, _ = self._locate(self._encode(X))
        return self.unit_labels_.ravel()[nearest]

    def score_samples(self, X: Any) -> Floats:
        """Minus each row's distance to its unit: the lower, the less like the training rows."""
        nearest, points = self._locate(self._encode(X))
        return -points.distances(self._flat_units()[nearest])

    def score(self, X: Any, y: Any = None) -> float:
        """Minus the quantisation error on these rows."""
        return float(self.score_samples(X).mean())

    def describe(self) -> str:
        """The map, and what sets each cluster apart."""
        check_is_fitted(self)
        sizes = self._cluster_sizes()
        lines = [
            f"A self-organising map of {self.units_.shape[0]} × {self.units_.shape[1]} units in "
            f"{counted(self.n_clusters_, 'cluster')}. "
            f"Its quantisation error is {self.quantization_error_:.3g}."
        ]
        for cluster, (size, traits) in enumerate(zip(sizes, self.traits_, strict=True)):
            lines += [
                "",
                f"Cluster {cluster}: {counted(size, 'row')} ({size / sizes.sum():.0%})",
                *(f"  {trait}" for trait in traits or [NO_TRAIT]),
            ]
        return "\n".join(lines)

    def _cluster_sizes(self) -> Floats:
        return np.bincount(self.unit_labels_.ravel(), self.unit_sizes_.ravel()).astype(np.float64)

    def _unit_cells(self, position: int) -> Floats:
        return as_cells(self.design_, self.units_, position)

    def _transform(self, table: Table) -> Table:
        places = np.divmod(self._locate(table)[0], self.units_.shape[1])
        return Table(_PLACES, np.column_stack(places))

    def _locate(self, table: Table) -> tuple[Indices, Points]:
        points = as_points(self.design_, table.conform(self.schema_))
        with single_threaded_blas():
            return nearest_units(points.terms(), self._flat_units(), self.n_jobs), points

    def _flat_units(self) -> Floats:
        return self.units_.reshape(-1, self.units_.shape[2])

    def _is_sound(self) -> bool:
        return self.units_.shape == (*self.unit_labels_.shape, self.design_.width) and within(
            self.unit_labels_, 0, len(self.traits_)
        )
