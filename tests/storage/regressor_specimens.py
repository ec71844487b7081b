"""A regressor of every kind."""

from support import priced_table

import secondguess as sg
from secondguess.core.estimators.exposure import RateRegressor
from secondguess.core.estimators.prepared import behind_preparer

TEXTS = {
    "linear": "linear(loss=0.8)",
    "knn": "knn",
    "forest": "forest(n_estimators=3, oob_score=true)",
    "quantile-forest": "forest(n_estimators=3, loss=0.8)",
    "bagging": "bagging(linear, n_estimators=2, oob_score=true)",
    "mlp": "mlp(hidden_layer_sizes=4, n_networks=1, max_iter=2)",
    "auto": "auto(members=boosting, effort=quick, cv=2)",
    "auto-network": "auto(members=network, effort=quick, cv=2, loss=poisson)",
    "auto-crosses": "auto(members=crosses, cv=2)",
    "auto-kernel": "auto(members=laplace, effort=quick, cv=2)",
    "vote": "vote(linear, knn)",
    "stack": "stack(linear, knn)",
}


def _table():
    return priced_table(120)


def _fitter(text):
    return lambda X, y: sg.make_model(text, regression=True, random_state=0).fit(X, y)


def _uneven(X, y):
    """Its errors grow with a column, so its intervals have a factor."""
    return sg.AutoRegressor(members="ridge", cv=2).fit(X, y + (y - y.mean()) * 9 * X["member"])


def _prepared(X, y):
    model = behind_preparer(sg.LinearRegressor(loss="absolute"), sg.TablePreparer()).fit(X, y)
    model.objective_ = model._objective
    return model


def _rate(X, y):
    auto = sg.AutoRegressor(members="additive", cv=2, loss="tweedie")
    return RateRegressor(auto, exposure="years").fit(X, y)


def _policies():
    X, y = _table()
    return X.assign(years=1 + X.index % 3), y


SPECIMENS = {f"{name}-regressor": (_table, _fitter(text)) for name, text in TEXTS.items()}
SPECIMENS["prepared-regressor"] = (_table, _prepared)
SPECIMENS["rate-regressor"] = (_policies, _rate)
SPECIMENS["uneven-regressor"] = (lambda: priced_table(300), _uneven)
