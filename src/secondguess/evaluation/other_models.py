"""What another library's model predicts: classes or a number, and by which loss."""

import json
from typing import Any

from secondguess.core.losses import Loss
from secondguess.core.model import TableModel
from secondguess.core.objective import Objective, objective_of
from secondguess.core.regression_objective import RegressionObjective
from secondguess.runtime.options import REGRESSOR

_ABSOLUTE = {"absolute_error", "reg:absoluteerror", "regression_l1", "l1", "mae"}
_POISSON = {"poisson", "count:poisson"}
_QUANTILE = {"quantile", "reg:quantileerror"}
_FOR_CLASSES = ("binary", "multi", "cross_entropy", "reg:logistic")


def booster_library(model: Any) -> str | None:
    """Of a LightGBM or XGBoost ``Booster``; None for any other model."""
    library = type(model).__module__.partition(".")[0]
    is_booster = library in ("lightgbm", "xgboost") and type(model).__name__ == "Booster"
    return library if is_booster else None


def predicts_numbers(model: Any) -> bool:
    if booster_library(model):
        return not _own_loss(model)[0].startswith(_FOR_CLASSES)
    return REGRESSOR.accepts(model)


def own_objective(model: Any) -> Objective:
    """As ``objective_of``, but with the loss that another library's regressor was fitted to."""
    if isinstance(model, TableModel) or not predicts_numbers(model):
        return objective_of(model)
    name, level = _own_loss(model)
    if name in _QUANTILE:
        return RegressionObjective(loss=Loss.parse(float(level)))
    name = "absolute" if name in _ABSOLUTE else "poisson" if name in _POISSON else "squared"
    return RegressionObjective(loss=Loss(name))


def _own_loss(model: Any) -> tuple[str, Any]:
    """Its name in that library, and the level that it has if it is a quantile."""
    library = booster_library(model)
    if library == "lightgbm":
        name = model.dump_model(num_iteration=1).get("objective", "custom").split()[0]
        return name, model.params.get("alpha", 0.9)
    if library == "xgboost":
        objective = json.loads(model.save_config())["learner"]["objective"]
        levels = objective.get("quantile_loss_param", {}).get("quantile_alpha", "")
        return objective["name"], levels.strip("[()]").partition(",")[0]
    if hasattr(model, "steps"):
        return _own_loss(model.steps[-1][1])
    options = model.get_params()
    implied = type(model).__name__.removesuffix("Regressor").lower()  # As of PoissonRegressor.
    name = options.get("loss") or options.get("objective") or options.get("criterion") or implied
    level = options.get("quantile") or options.get("quantile_alpha") or options.get("alpha", 0.9)
    return str(name), level
