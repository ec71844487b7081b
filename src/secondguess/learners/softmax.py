"""Fitting a linear softmax model with a ridge penalty.

L-BFGS does the work, in coordinates where the loss is nearly round at the start: columns are
centred, and whitened by the curvature that they share.
"""

from typing import TypeAlias

import numpy as np
from scipy import linalg, optimize, sparse

from secondguess.runtime.arrays import Floats, Indices, batch_slices

Matrix: TypeAlias = Floats | sparse.csr_array

# Wider matrices are only rescaled: whitening them would cost more than it saves.
_WIDEST_WHITENED = 512
_ROWS_AT_ONCE = 4096
# Whitening adds at least this share of each variance. Without it, a weak penalty on separable rows
# would let the fit stop at slopes that lean on the faintest directions.
_LEAST_RIDGE = 0.3
# The curvature near the optimum, as a share of that at the start.
_FLATTENING = 0.5


def fit_softmax(
    matrix: Matrix, y: Indices, weights: Floats, ridge: Floats, tol: float, max_iter: int
) -> tuple[Floats, Floats, int]:
    """Minimise Σ weight · -log P(y) + ½ Σ ridge · slope², where every class of 0..K-1 occurs.

    Gives the slopes, of shape (K, columns), the intercepts and the number of iterations. Of two
    classes, the first has its scores fixed at 0.
    """
    totals = np.bincount(y, weights)
    n_classes, width = len(totals), matrix.shape[1]
    slopes, intercepts = np.zeros((n_classes, width)), np.log(totals / totals[0])
    if n_classes == 1 or not width:
        return slopes, intercepts, 0
    free = slice(1 if n_classes == 2 else 0, None)
    shares, prior, ridge = weights / totals.sum(), totals / totals.sum(), ridge / totals.sum()
    transposed = matrix.T
    means = transposed @ shares
    curvature = _FLATTENING * (prior * (1 - prior)).mean()
    basis = _whitening(matrix, shares, means, ridge / curvature) / np.sqrt(curvature)
    rescale = np.matmul if basis.ndim == 2 else np.multiply
    intercept_scale = 1 / np.sqrt(_FLATTENING * prior * (1 - prior))[free]
    start = intercepts[free].copy()
    truths = y * len(y) + np.arange(len(y))
    scores = np.zeros((n_classes, len(y)))

    def unpack(point: Floats) -> None:
        point = point.reshape(-1, width + 1)
        slopes[free] = rescale(point[:, :-1], basis)
        intercepts[free] = start + point[:, -1] * intercept_scale - slopes[free] @ means

    def loss_and_gradient(point: Floats) -> tuple[float, Floats]:
        unpack(point)
        scores[free] = slopes[free] @ transposed + intercepts[free, None]
        shifted = scores - scores.max(axis=0)
        errors = np.exp(shifted)
        sums = errors.sum(axis=0)
        pull = slopes[free] * ridge
        loss = shares @ (np.log(sums) - shifted.take(truths)) + np.vdot(pull, slopes[free]) / 2
        errors *= shares / sums
        errors.ravel()[truths] -= shares
        by_class = errors[free].sum(axis=1)
        by_slope = errors[free] @ matrix + pull - by_class[:, None] * means
        return loss, np.column_stack(
            [rescale(by_slope, basis.T), by_class * intercept_scale]
        ).ravel()

    result = optimize.minimize(
        loss_and_gradient,
        np.zeros(len(start) * (width + 1)),
        jac=True,
        method="L-BFGS-B",
        options={"gtol": tol, "ftol": 1e-15, "maxiter": max_iter, "maxfun": 2 * max_iter + 50},
    )
    unpack(result.x)
    return slopes, intercepts, result.nit


def _whitening(matrix: Matrix, shares: Floats, means: Floats, ridge: Floats) -> Floats:
    """B such that B · (covariance + ridge) · Bᵀ = I; or for a wide matrix, a diagonal's."""
    width = len(means)
    variances = np.maximum((matrix * matrix).T @ shares - means**2, 0)
    ridge = np.maximum(ridge, _LEAST_RIDGE * variances) + 1e-12
    if width > _WIDEST_WHITENED:
        return 1 / np.sqrt(variances + ridge)
    covariance = np.diag(ridge)
    for rows in batch_slices(len(shares), _ROWS_AT_ONCE):
        block = matrix[rows] if isinstance(matrix, np.ndarray) else matrix[rows].toarray()
        block = (block - means) * np.sqrt(shares[rows, None])
        covariance += block.T @ block
    return linalg.solve_triangular(np.linalg.cholesky(covariance), np.eye(width), lower=True)
