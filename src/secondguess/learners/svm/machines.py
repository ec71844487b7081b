"""One machine for each pair of classes: solved by scikit-learn, and kept as plain arrays."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from sklearn.svm import SVC

from secondguess.runtime.arrays import Codes, Floats, Indices, batch_slices

# Up to here (288 MB), BLAS computes all similarities at once, far faster than the solver would.
_LARGEST_GRAM = 6000
_CELLS_AT_ONCE = 2**20


@dataclass(frozen=True)
class Kernel:
    """A similarity between rows, in scikit-learn's terms."""

    name: str
    gamma: float
    degree: int
    coef0: float

    def between(self, rows: Floats, others: Floats) -> Floats:
        products = rows @ others.T
        if self.name == "poly":
            products *= self.gamma
            products += self.coef0
            products **= self.degree
        elif self.name == "rbf":
            products *= 2 * self.gamma
            products -= self.gamma * np.einsum("ij,ij->i", rows, rows)[:, None]
            products -= self.gamma * np.einsum("ij,ij->i", others, others)
            # The lower limit keeps exp from its slow path, near underflow.
            np.exp(np.clip(products, -80, 0, out=products), out=products)
        return products


@dataclass(frozen=True, eq=False)
class Machines:
    """Pairs of the ``present`` classes run (0, 1), (0, 2), ...; a margin above 0 is the first's.

    Support ``vectors`` are grouped by class, cut by ``starts``. ``coefficients`` has shape
    (classes - 1, vectors): each vector's weight against each of the other classes. Linear
    machines have none, and one vector each.
    """

    kernel: Kernel
    present: Codes
    vectors: Floats
    starts: Indices
    coefficients: Floats | None
    intercepts: Floats

    def margins(self, rows: Floats) -> Floats:
        """Of shape (rows, pairs)."""
        if self.coefficients is None:
            return rows @ self.vectors.T + self.intercepts
        return self._combine(self.kernel.between(rows, self.vectors)) + self.intercepts

    def batches(self, n_rows: int) -> list[slice]:
        """Runs of rows whose margins take little memory."""
        step = max(_CELLS_AT_ONCE // max(*self.vectors.shape, len(self.present) ** 2), 16)
        return batch_slices(n_rows, step)

    def _combine(self, similarities: Floats) -> Floats:
        assert self.coefficients is not None
        by_class = np.stack(
            [
                self.coefficients[:, start:stop] @ similarities[:, start:stop].T
                for start, stop in pairwise(self.starts)
            ]
        )
        first, second = np.triu_indices(len(self.present), 1)
        return (by_class[first, second - 1] + by_class[second, first]).T


class Solver:
    """Fits machines to subsets of one training matrix, computing its similarities once."""

    def __init__(self, matrix: Floats, y: Codes, costs: Floats, kernel: Kernel, tol: float) -> None:
        self.matrix, self.y, self.costs, self.kernel, self.tol = matrix, y, costs, kernel, tol
        self.gram = kernel.between(matrix, matrix) if len(y) <= _LARGEST_GRAM else None

    def fit(self, rows: Indices) -> Machines:
        y, kernel = self.y[rows], self.kernel
        present = np.unique(y)
        if len(present) == 1:
            return Machines(
                kernel, present, self.matrix[:0], np.zeros(2, np.intp), None, np.empty(0)
            )
        if self.gram is None:
            shape = {"gamma": kernel.gamma, "degree": kernel.degree, "coef0": kernel.coef0}
            solver = SVC(kernel=kernel.name, cache_size=400, **shape)
            # The solver refuses a matrix of no columns.
            data = self.matrix[rows] if self.matrix.size else np.zeros((len(rows), 1))
        else:
            solver = SVC(kernel="precomputed")
            data = self.gram if len(rows) == len(self.y) else self.gram[np.ix_(rows, rows)]
        # Without a seed, it would draw from the user's global generator.
        solver.tol, solver.random_state = self.tol, 0
        solver.fit(data, y, self.costs[rows])
        sign = -1 if len(present) == 2 else 1  # scikit-learn turns a lone machine round.
        machines = Machines(
            kernel,
            present,
            self.matrix[rows[solver.support_]],
            np.append(0, np.cumsum(solver.n_support_)),
            sign * solver.dual_coef_,
            sign * solver.intercept_,
        )
        if kernel.name != "linear":
            return machines
        return replace(machines, vectors=machines._combine(machines.vectors.T).T, coefficients=None)
