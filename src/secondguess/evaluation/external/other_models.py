"""What another library's model takes and predicts: its columns, its kind of target, its loss."""

import json
from collections.abc import Sequence
from typing import Any

from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.scoring.regression_objective import RegressionObjective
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


def column_names(model: Any) -> list[str] | None:
    """Those that it was fitted on, in its order; None if that was an array."""
    if isinstance(model, TableModel):
        return model._needed_columns().names if model.schema_.named else None
    if booster_library(booster := getattr(model, "booster_", model)):
        names = (
            booster.feature_name() if hasattr(booster, "feature_name") else booster.feature_names
        )
    else:  # The second is CatBoost's.
        names = getattr(model, "feature_names_in_", getattr(model, "feature_names_", None))
    names = [] if names is None else list(map(str, names))
    # LightGBM and CatBoost make up names for an array's columns.
    is_made_up = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names))
    return None if is_made_up else names


def columns_taken(model: Any, columns: Sequence[Any]) -> list[str] | None:
    """The model's columns, as a table spells them; None unless both have names."""
    if (names := column_names(model)) is None or not any(isinstance(x, str) for x in columns):
        return None
    # LightGBM writes underscores for spaces.
    spelled = {str(x).replace(" ", "_"): x for x in columns} | {x: x for x in columns}
    return [spelled.get(name, name) for name in names]


def count_columns(model: Any) -> int | None:
    for method in ("num_feature", "num_features"):  # LightGBM's and XGBoost's Boosters.
        if callable(count := getattr(model, method, None)):
            return int(count())
    return getattr(model, "n_features_in_", None) or None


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
