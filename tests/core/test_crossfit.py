import numpy as np
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from support import mixed_table

import secondguess as sg
from secondguess.core.splitting.crossfit import cross_fit
from secondguess.core.splitting.folds import Folds, deal_folds
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table


def test_folds_spread_every_class_evenly():
    y = np.repeat(np.arange(3, dtype=np.int32), [23, 10, 1])
    folds = deal_folds(y, 5, 0)
    assert all(np.ptp(np.bincount(folds[y == code], minlength=5)) <= 1 for code in range(3))


def test_probabilities_equal_scikit_learns_cross_val_predict():
    X, y = mixed_table(200)
    examples = label_table(encode(X), y.astype(str))
    folds, model = deal_folds(examples.y, 4, 0), sg.LogisticClassifier()
    split = PredefinedSplit(folds)
    expected = cross_val_predict(model, X, y.astype(str), cv=split, method="predict_proba")
    np.testing.assert_allclose(
        cross_fit(model, examples, Folds(folds), n_jobs=2), expected, atol=1e-9
    )
    some = cross_fit(model, examples, Folds(folds), among=folds == 1)
    np.testing.assert_allclose(some, expected * (folds == 1)[:, None], atol=1e-9)
