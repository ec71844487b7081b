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
    similarities = np.exp(-cdist(points, points, "cityblock") / model.scale_)
    truths = np.eye(3)[examples.y[~held]]
    prior = truths.mean(axis=0)
    ridge = KernelRidge(alpha=0.3, kernel="precomputed")
    ridge.fit(similarities[~held][:, ~held], truths - prior)
    expected = softmax(4 * (ridge.predict(similarities[held][:, ~held]) + prior), axis=1)
    np.testing.assert_allclose(held_out[held], expected, atol=1e-3)
