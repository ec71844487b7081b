import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax
from sklearn.kernel_ridge import KernelRidge
from support import mixed_table

from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds, deal_folds
from secondguess.learners.laplace import LaplaceRidge
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def test_the_kernels_folds_equal_kernel_ridge_fitted_on_each():
    X, y = mixed_table(150)
    examples = label_table(encode(X[["size", "noise", "member"]].fillna(9)), y)
    folds = deal_folds(examples.y, 5, 0)
    model, held_out = fit_with_held_out(LaplaceRidge(), examples, Folds(folds))
    points, held = model._points(examples.table), folds == 2
    centres = model.centres_.T
    across, among = (
        np.exp(-cdist(x, centres, "cityblock") / model.scale_) for x in (points, centres)
    )
    similarities = across @ np.linalg.solve(among, across.T)  # Nyström's approximation.
    truths = np.eye(3)[examples.y[~held]]
    prior, gaps = truths.mean(axis=0), []
    for alpha in (0.3, 0.06, 0.009):
        ridge = KernelRidge(alpha=alpha, kernel="precomputed")
        ridge.fit(similarities[~held][:, ~held], truths - prior)
        expected = softmax(4 * (ridge.predict(similarities[held][:, ~held]) + prior), axis=1)
        gaps.append(np.abs(held_out[held] - expected).max())
    assert min(gaps) < 1e-3
