"""A small fitted model of every kind, with rows to use it on.

A feature adds its own in a module ``*_specimens.py``, as ``network_specimens.py`` does.
"""

from functools import cache
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.pipeline import make_pipeline
from support import mixed_table

import secondguess as sg
from secondguess.core.estimators.prepared import PreparedClassifier
from secondguess.core.scoring.objective import Objective
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.laplace import LaplaceRidge

TEXTS = {
    "nb": "nb",
    "tan": "tan",
    "aode": "aode",
    "logistic": "logistic",
    "knn": "knn",
    "c45": "c45",
    "svm": "svm",
    "svm-linear": "svm(kernel=linear)",
    "perceptron": "perceptron",
    "mlp": "mlp(hidden_layer_sizes=[4], n_networks=2, max_iter=3)",
    "forest": "forest(n_estimators=5, min_samples_split=5, oob_score=true)",
    "bagging": "bagging(c45, n_estimators=2, max_features=3, oob_score=true)",
    "adaboost": "adaboost(c45(max_depth=1), n_estimators=3)",
    "vote": "vote(nb, c45)",
    "stack": "stack(nb, c45)",
    "costs": "costs(nb, costs=[[0, 1, 1], [5, 0, 1], [1, 1, 0]])",
    "rectify": "nb+c45",
    "rectify-unguarded": "rectify(nb, knn(n_neighbors=1), guard=false, blend=1, labels=refined)",
    "auto": "auto",
}


def messy_table(n_rows=120):
    """The mixed table, with a column for each thing that a TablePreparer does."""
    X, y = mixed_table(n_rows)
    random = np.random.default_rng(1)
    words = ["late", "parcel", "kind", "staff", "broken", "quick", "refund", "again"]
    return X.assign(
        id=[f"A{row:04}" for row in range(n_rows)],
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        note=[" ".join(random.choice(words, 7)) for _ in range(n_rows)],
        town=[f"t{code}" for code in random.zipf(1.7, n_rows)],
        product=[f"p{row if row % 2 else 0}" for row in range(n_rows)],
        price=[str(price) for price in random.normal(50, 9, n_rows).round(2)],
        said=np.where(X["member"], "small", "large"),
        time=[f"{hour}:{hour * 2:02}" for hour in random.integers(24, size=n_rows)],
    ), y


def _prepared(X, y):
    model = PreparedClassifier(sg.NaiveBayesClassifier()).fit(X, y)
    model.objective_ = Objective(1, 0.2, (4.0, 1.0), aim="cost")
    return model


def _corrected(X, y):
    """Of rows too few to learn from, so that it answers as the audited model does."""
    return sg.audit(sg.NaiveBayesClassifier().fit(X[15:], y[15:]), X[:15], y[:15]).corrected_model


_ON_TABLES = {
    "corrected": _corrected,
    "laplace": lambda X, y: LaplaceRidge().fit(X, y),
    "mlp-in-parts": lambda X, y: sg.MLPClassifier(hidden_layer_sizes=[4]).partial_fit(X, y),
    "equal-width": lambda X, y: sg.EqualWidthDiscretizer().fit(X, y),
    "mdl": lambda X, y: sg.MDLDiscretizer().fit(X, y),
    "imputer": lambda X, y: sg.MeanModeImputer().fit(X, y),
    "map": lambda X, y: sg.SelfOrganizingMap(random_state=0).fit(X),
    "pipeline": lambda X, y: make_pipeline(sg.MDLDiscretizer(), sg.AODEClassifier()).fit(X, y),
}
_ON_MESSY_TABLES = {
    "preparer": lambda X, y: sg.TablePreparer().fit(X, y),
    "prepared": _prepared,
    "boosted": lambda X, y: BoostedTrees(learning_rate=0.5, n_leaves=3).fit(X, y),
    "corrected-predictions": lambda X, y: (
        sg.audit(None, X[:15], y[:15], predicted="said").corrected_model
    ),
}
_BY_FEATURE = {
    name: specimen
    for path in sorted(Path(__file__).parent.glob("*_specimens.py"))
    for name, specimen in import_module(f"storage.{path.stem}").SPECIMENS.items()
}
_OTHERS = _ON_TABLES | _ON_MESSY_TABLES | {name: fit for name, (_, fit) in _BY_FEATURE.items()}
NAMES = [*TEXTS, *_OTHERS]


def examples_for(name):
    if name in _BY_FEATURE:
        return _BY_FEATURE[name][0]()
    return messy_table() if name in _ON_MESSY_TABLES else mixed_table(120)


@cache
def fitted(name):
    if name in TEXTS:
        return sg.make_model(TEXTS[name], random_state=0).fit(*examples_for(name))
    return _OTHERS[name](*examples_for(name))


def outputs(model, X):
    """Whatever the model gives for these rows, as lists that JSON can hold exactly."""
    if getattr(model, "framing_", None) is not None:
        return {"forecast": [model.forecast(3).tolist(), model.forecast(3, X).tolist()]}
    found = {}
    for method in ["predict_proba", "predict", "transform"]:
        if hasattr(model, method):
            frame = pd.DataFrame(getattr(model, method)(X))
            found[method] = [_plain(column) for _, column in frame.items()]
    return found


def _plain(column):
    cells = column.tolist() if column.dtype.kind in "fiub" else map(str, column)
    return [None if gap else cell for cell, gap in zip(cells, column.isna(), strict=True)]
