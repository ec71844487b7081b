"""k nearest neighbours, by exact search.

Training rows are taken a block at a time and turned into float32 columns, so that a query meets a
whole block in vector instructions. That rough distance only screens: a row that it cannot rule out
is measured again in float64, in column order, and only that figure decides.
"""

import math
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.learners.descriptions import class_shares, shortened, target_range
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, batch_slices, within
from secondguess.runtime.errors import counted
from secondguess.runtime.kernels import inner, kernel
from secondguess.runtime.options import Rule, one_of, whole
from secondguess.runtime.parallel import in_threads
from secondguess.table.design import fit_scaling
from secondguess.table.examples import Examples
from secondguess.table.table import Table

Singles = NDArray[np.float32]

_BLOCK = 256
_ROUNDING = float(np.finfo(np.float32).eps)


class Memory(NamedTuple):
    """The training rows, with numbers scaled to [0, 1]."""

    cells: Floats
    is_nominal: Mask
    y: Codes
    weights: Floats


class Nearest(NamedTuple):
    """For each query: its k nearest rows and their squared distances, nearest and earliest first.

    ``tied`` holds, by class, the weight of the further rows that are exactly as far as the k-th.
    """

    rows: Indices
    squares: Floats
    tied: Floats


def find_nearest(memory: Memory, queries: Floats, k: int, n_classes: int) -> Nearest:
    nearest = Nearest(
        np.zeros((len(queries), k), dtype=np.intp),
        np.full((len(queries), k), np.inf),
        np.zeros((len(queries), n_classes)),
    )
    block = np.zeros((queries.shape[1], _BLOCK), dtype=np.float32)
    _search(memory, queries, nearest, block, np.empty(_BLOCK, dtype=np.float32))
    return nearest


@kernel
def _search(
    memory: Memory, queries: Floats, nearest: Nearest, block: Singles, rough: Singles
) -> None:
    cells, is_nominal, y, weights = memory
    rows, squares, tied = nearest
    n_columns, last = cells.shape[1], rows.shape[1] - 1
    for start in range(0, len(cells), _BLOCK):
        size = min(_BLOCK, len(cells) - start)
        for place in range(size):
            for column in range(n_columns):
                block[column, place] = cells[start + place, column]
        for query in range(len(queries)):
            bound = _rough_bound(squares[query, last], n_columns)
            if not _screen(block, is_nominal, queries, query, bound, rough):
                continue
            for place in range(size):
                if rough[place] > bound:
                    continue
                row = start + place
                square = 0.0
                for column in range(n_columns):
                    a, b = queries[query, column], cells[row, column]
                    square += (1.0 if a != b else 0.0) if is_nominal[column] else _square(a, b)
                if square < squares[query, last]:
                    # The row takes its place in order, and the one pushed out may still be a tie.
                    out_row, out_square, rank = rows[query, last], squares[query, last], last
                    while rank > 0 and squares[query, rank - 1] > square:
                        rows[query, rank] = rows[query, rank - 1]
                        squares[query, rank] = squares[query, rank - 1]
                        rank -= 1
                    rows[query, rank], squares[query, rank] = row, square
                    row, square = out_row, out_square
                    if square > squares[query, last]:
                        bound = _rough_bound(squares[query, last], n_columns)
                        for label in range(tied.shape[1]):
                            tied[query, label] = 0.0
                if square == squares[query, last]:
                    tied[query, y[row]] += weights[row]


@inner
def _square(a: float, b: float) -> float:
    """The squared difference of two scaled numbers. A missing one is as far away as possible."""
    if math.isnan(a) and math.isnan(b):
        return 1.0
    if math.isnan(a):
        difference = b if b > 0.5 else 1.0 - b
    elif math.isnan(b):
        difference = a if a > 0.5 else 1.0 - a
    else:
        difference = a - b
    return difference * difference


@inner
def _rough_bound(square: float, n_columns: int) -> np.float32:
    """The most that float32 can make of a squared distance, from rounding cells and sums."""
    root = math.sqrt(square) * (1 + (n_columns + 8) * _ROUNDING)
    root += 2 * _ROUNDING * math.sqrt(n_columns)
    return np.float32(root * root)


@inner
def _screen(
    block: Singles, is_nominal: Mask, queries: Floats, query: int, bound: np.float32, rough: Singles
) -> bool:
    """Fill ``rough`` with one query's squared distances, and say if any is within the bound."""
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    for place in range(_BLOCK):
        rough[place] = zero
    for column in range(len(block)):
        a = np.float32(queries[query, column])
        if is_nominal[column]:
            for place in range(_BLOCK):
                rough[place] += one if block[column, place] != a else zero
        elif math.isnan(a):
            for place in range(_BLOCK):
                b = block[column, place]
                difference = abs(b - half) + half if b == b else one
                rough[place] += difference * difference
        else:
            farthest = abs(a - half) + half
            for place in range(_BLOCK):
                b = block[column, place]
                difference = a - b if b == b else farthest
                rough[place] += difference * difference
    found = False
    for place in range(_BLOCK):
        found |= rough[place] <= bound
    return found


_QUERIES_AT_ONCE = 512


class NearestNeighbors(TableModel):
    _rules: ClassVar[dict[str, Rule]] = {
        "n_neighbors": whole(1),
        "weights": one_of("uniform", "distance"),
        "ties": one_of("all", "first"),
    }

    _holds_rows = True

    n_neighbors: int
    weights: str
    n_jobs: int | None

    def _fit(self, examples: Examples) -> None:
        is_nominal = self.schema_.is_nominal
        numbers = examples.table.cells[:, ~is_nominal]
        self.scaling_ = fit_scaling(numbers, examples.weights, "range")
        cells = self._scaled(examples.table)
        self.memory_ = Memory(cells, is_nominal, self._codes(examples), examples.weights.copy())

    def _codes(self, examples: Examples) -> Codes:
        """What the search tallies tied rows by."""
        raise NotImplementedError

    def _votes(self, memory: Memory, queries: Floats, k: int) -> Floats:
        raise NotImplementedError

    def _summary(self) -> str:
        """A line on the target."""
        raise NotImplementedError

    def _scaled(self, table: Table) -> Floats:
        cells, numeric = table.cells.copy(), ~self.schema_.is_nominal
        cells[:, numeric] = self.scaling_.apply(cells[:, numeric])
        return cells

    def _all_votes(self, table: Table) -> Floats:
        # A model loaded as a memory map is read-only, which would compile the search again.
        memory = Memory._make(np.require(part, requirements=["C", "W"]) for part in self.memory_)
        k = min(self.n_neighbors, len(memory.y))
        batches = batch_slices(len(table), max(min(_QUERIES_AT_ONCE, 2**21 // k), 1))
        votes = in_threads(
            lambda rows: self._votes(memory, self._scaled(table.take(rows)), k),
            batches,
            self.n_jobs if len(batches) > 1 else None,
        )
        return np.concatenate(list(votes))

    def _is_sound(self) -> bool:
        cells, is_nominal, y, weights = self.memory_
        return (
            cells.shape == (len(y), len(self.schema_))
            and np.array_equal(is_nominal, self.schema_.is_nominal)
            and weights.shape == y.shape != (0,)
            and within(y, 0, max(len(self.target_.values), 1))
        )

    def _describe(self) -> str:
        memory = self.memory_
        combined = "The mean" if self._is_numeric else "A vote"
        voters = counted(min(self.n_neighbors, len(memory.y)), "nearest row")
        lines = [
            f"{combined} of the {voters} among {len(memory.y):,}"
            + (", weighted by closeness." if self.weights == "distance" else "."),
            self._summary(),
            "",
            "What counts as a distance of 1:",
        ]
        ranges = zip(self.scaling_.centre, self.scaling_.spread, strict=True)
        units = []
        for column in self.schema_:
            if column.is_nominal:
                units.append(f"  {column.name}: any two different values")
                continue
            low, spread = next(ranges)
            if np.isfinite(spread):
                units.append(
                    f"  {column.name}: {column.spell(low)} to {column.spell(low + spread)}"
                )
        return "\n".join(lines + shortened(units))


class KNNClassifier(NearestNeighbors, TableClassifier):
    """k nearest neighbours, by exact search.

    Numbers are scaled by their training range, two different categories are 1 apart, and a missing
    value is as far from anything as it could be.

    Parameters
    ----------
    n_neighbors : int
        How many rows vote.
    weights : {"uniform", "distance"}
        Votes are equal, or inversely proportional to distance.
    ties : {"all", "first"}
        Rows exactly as far as the last neighbour all vote, or only the earliest in training order.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    n_jobs : int or None
        Threads for predicting.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        weights: str = "uniform",
        ties: str = "all",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.ties = ties
        self.class_weight = class_weight
        self.n_jobs = n_jobs

    def _codes(self, examples: Examples) -> Codes:
        return examples.y.copy()

    def _proba(self, table: Table) -> Floats:
        # The head start is in units of the mean weight, so that the weights' scale is immaterial.
        totals = self._all_votes(table) + self.memory_.weights.mean() / len(self.memory_.y)
        return totals / totals.sum(axis=1, keepdims=True)

    def _votes(self, memory: Memory, queries: Floats, k: int) -> Floats:
        n_classes = len(self.target_.values)
        rows, squares, tied = find_nearest(memory, queries, k, n_classes)
        closeness = np.ones_like(squares)
        if self.weights == "distance":
            closeness /= np.sqrt(squares / max(len(self.schema_), 1)) + 0.001
        cells = np.arange(len(queries))[:, None] * n_classes + memory.y[rows]
        votes = np.bincount(cells.ravel(), (closeness * memory.weights[rows]).ravel(), tied.size)
        tied *= closeness[:, -1:] if self.ties == "all" else 0
        return tied + votes.reshape(tied.shape)

    def _summary(self) -> str:
        totals = np.bincount(self.memory_.y, self.memory_.weights)
        return class_shares(self.target_, totals.astype(float))


class KNNRegressor(NearestNeighbors, TableRegressor):
    """The mean target of the k nearest rows. Distances are those of `KNNClassifier`.

    Parameters
    ----------
    n_neighbors : int
        How many rows are averaged.
    weights : {"uniform", "distance"}
        They count equally, or in inverse proportion to their distance.
    ties : {"all", "first"}
        Rows exactly as far as the last neighbour all count, or only the earliest in training order.
    n_jobs : int or None
        Threads for predicting.
    """

    def __init__(
        self,
        *,
        n_neighbors: int = 5,
        weights: str = "uniform",
        ties: str = "all",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.ties = ties
        self.n_jobs = n_jobs

    def _fit(self, examples: Examples) -> None:
        super()._fit(examples)
        self.targets_ = examples.y.copy()

    def _codes(self, examples: Examples) -> Codes:
        return np.zeros(len(examples), np.int32)

    def _estimate(self, table: Table) -> Floats:
        return self._all_votes(table)

    def _votes(self, memory: Memory, queries: Floats, k: int) -> Floats:
        rows, squares, tied = find_nearest(memory, queries, k, 1)
        closeness = np.ones_like(squares)
        if self.weights == "distance":  # Rows that equal the query, if any do, count alone.
            has_twin = squares[:, :1] == 0
            closeness = np.where(has_twin, squares == 0, np.where(has_twin, 1, squares) ** -0.5)
        shares = closeness * memory.weights[rows]
        sums, totals = (shares * self.targets_[rows]).sum(axis=1), shares.sum(axis=1)
        if self.ties == "all" and (some := tied[:, 0] > 0).any():
            # The search sums the tied rows' weights, so a second one can sum their targets.
            by_target = memory._replace(weights=memory.weights * self.targets_)
            tied_sums = find_nearest(by_target, queries[some], k, 1).tied[:, 0]
            sums[some] += closeness[some, -1] * tied_sums
            totals += closeness[:, -1] * tied[:, 0]
        return sums / totals

    def _is_sound(self) -> bool:
        return super()._is_sound() and self.targets_.shape == self.memory_.y.shape

    def _summary(self) -> str:
        return target_range(self.target_, self.targets_, self.memory_.weights)
