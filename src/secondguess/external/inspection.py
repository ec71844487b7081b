"""What another library's model says of itself: its parts, its columns and its loss."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
from sklearn import ensemble, preprocessing
from sklearn.base import BaseEstimator, is_regressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import RANSACRegressor
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from secondguess.core.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import loss_of
from secondguess.external.boosters import Booster, is_bare, library_of
from secondguess.runtime.errors import OptionError
from secondguess.table.estimator import unfitted

# By their names in each library.
_LOSSES = {
    "squared": (
        "squared_error friedman_mse mean regression cross_entropy reg:squarederror reg:logistic "
        "RMSE"
    ),
    "absolute": "absolute_error median regression_l1 reg:absoluteerror MAE",
    "poisson": "poisson count:poisson Poisson PoissonRegressor",
    "tweedie": "tweedie reg:tweedie Tweedie TweedieRegressor",
    "gamma": "gamma reg:gamma GammaRegressor",
    "quantile": "quantile reg:quantileerror Quantile MultiQuantile QuantileRegressor",
}
# Those of scikit-learn's regressors that have no option for their loss, by how their names start.
_OF_THE_MEAN = (
    *("ARDRegression", "BayesianRidge", "ElasticNet", "GaussianProcess"),
    *("Isotonic", "KNeighbors", "KernelRidge", "Lars", "Lasso", "LinearRegression"),
    *("OrthogonalMatching", "PLS", "RadiusNeighbors", "Ridge"),
)
_LINEAR = (
    *(preprocessing.StandardScaler, preprocessing.MinMaxScaler),
    *(preprocessing.MaxAbsScaler, preprocessing.RobustScaler),
)


def without_wrappers(model: Any) -> Any:
    """What a frozen model, or a search, hands every call to."""
    while isinstance(model, FrozenEstimator) or hasattr(model, "best_estimator_"):
        model = model.estimator if isinstance(model, FrozenEstimator) else model.best_estimator_
    return model


def first_reader(model: Any) -> Any:
    """The part that gets the user's columns as they are."""
    model = without_wrappers(model)
    if isinstance(model, Pipeline):
        return first_reader(next(x for _, x in model.steps if x not in (None, "passthrough")))
    if isinstance(model, CalibratedClassifierCV):
        return first_reader(model.calibrated_classifiers_[0].estimator)
    if isinstance(model, FixedThresholdClassifier | TunedThresholdClassifierCV):
        return first_reader(getattr(model, "estimator_", model.estimator))
    return model


def checked_reader(model: Any) -> Any:
    """Its ``first_reader``, with a boosting model as a ``Booster``, if the model can be used."""
    if not (hasattr(model, "predict") or hasattr(model, "fit")):
        hint = "To score or correct predictions made elsewhere, give None and predicted="
        raise OptionError(
            f"The model is a {type(model).__name__}, but this takes a fitted model first. "
            f"{'Give its .model' if hasattr(model, 'model') else hint}."
        )
    if not _is_fitted(model):
        raise unfitted(model)
    for part in _parts(model):
        if library_of(part) == "xgboost":
            with suppress(NotFittedError):  # A template, beside its fitted copies.
                Booster.of(part).check_version()
    reader = first_reader(model)
    return Booster.of(reader) if library_of(reader) else reader


def _is_fitted(model: Any) -> bool:
    if library_of(model) == "catboost":
        return bool(model.is_fitted())
    if library_of(model) == "xgboost" and is_bare(model):
        try:
            return bool(model.num_features())
        except ValueError:  # XGBoost's own error is one.
            return False
    if not isinstance(model, BaseEstimator):
        return hasattr(model, "predict") and not isinstance(model, type)
    if type(model).__module__.startswith("sklearn.") or library_of(model):
        try:
            check_is_fitted(model)
        except NotFittedError:
            return False
    return hasattr(model, "predict") and (is_regressor(model) or hasattr(model, "classes_"))


def _parts(part: Any) -> Iterator[Any]:
    """It and its estimators, fitted or not, at any depth."""
    yield part
    if library_of(part) or isinstance(part, TableModel):
        return
    if isinstance(part, BaseEstimator | list | tuple) or hasattr(part, "calibrators"):
        for inner in part if isinstance(part, list | tuple) else vars(part).values():
            yield from _parts(inner)


def columns_of(reader: Any) -> tuple[list[str] | None, int | None]:
    """The names and the number of the columns that it was fitted on, as far as it tells."""
    if not isinstance(reader, Booster):
        names = getattr(reader, "feature_names_in_", None)
        return None if names is None else list(names), getattr(reader, "n_features_in_", None)
    names = reader.names
    is_made_up = all(name in (f"Column_{at}", str(at)) for at, name in enumerate(names))
    return None if is_made_up else names, len(names)


def text_categories(model: Any, frame: pd.DataFrame) -> dict[str, list[Any]]:
    """The frame's columns whose categories were text in training, and those, as far as it tells."""
    # LightGBM writes underscores for spaces.
    own = {spelled: name for name in map(str, frame) for spelled in (name.replace(" ", "_"), name)}
    texts = {x for x, name in own.items() if name in frame and frame[name].dtype.kind == "O"}
    found: dict[str, Any] = {}
    for part in _parts(model):
        if library_of(part) and _is_fitted(part):
            booster = Booster.of(part)
            names = booster.names
            found |= {names[at]: labels for at, labels in booster.categories(texts).items()}
        elif isinstance(part, BaseEstimator) and not library_of(part):
            names = getattr(part, "feature_names_in_", [])
            for step in part if isinstance(part, Pipeline) else [part]:
                if len(known := getattr(step, "categories_", ())) == len(names):
                    found |= zip(names, known, strict=True)
    spelled = {name for part in _parts(model) for name in _spelled_by(part, frame)}
    return {
        own[name]: list(x)
        for name, x in found.items()
        if name in own and name not in spelled and len(x) and isinstance(x[0], str)
    }


def _spelled_by(part: Any, frame: pd.DataFrame) -> list[str]:
    """The whole numbers and truths that the user's own function turns into text."""
    if isinstance(part, preprocessing.FunctionTransformer):
        with suppress(Exception):  # It may need an earlier step's output.
            given = frame[part.feature_names_in_].head()
            made = part.transform(given.copy())
            typed = (name for name in made if name in given and given[name].dtype.kind in "ib")
            return [name for name in typed if made[name].tolist() == list(map(str, given[name]))]
    return []


def own_losses(model: Any) -> list[Loss]:
    """A regressor's loss for each of its outputs; none unless that is certain."""
    model = without_wrappers(model)
    if isinstance(model, TableModel):
        return [loss_of(model._objective)]
    if library_of(model):
        return _named(*Booster.of(model).objective)
    if parts := _predicting_parts(model):
        first, *others = map(own_losses, parts)
        return first if all(losses == first for losses in others) else []
    name = type(model).__name__
    if not type(model).__module__.startswith("sklearn."):
        return []
    options = model.get_params(deep=False)
    if name.startswith(_OF_THE_MEAN):
        return [Loss()]
    implied = "squared_error" if name == "MLPRegressor" else name
    loss = options.get("loss") or options.get("criterion") or options.get("strategy") or implied
    return _named(loss, [options.get("quantile", options.get("power", options.get("alpha")))])


def own_directions(model: Any) -> dict[int, int]:
    """The monotone constraints of another library's trees, by position, for its last class."""
    model = without_wrappers(model)
    model = Booster.of(model) if library_of(model) else model
    found = getattr(model, "directions" if isinstance(model, Booster) else "monotonic_cst", None)
    if isinstance(found, dict):
        found = [found.get(name, 0) for name in model.feature_names_in_]
    return {at: int(x) for at, x in enumerate(() if found is None else found) if x}


def _predicting_parts(model: Any) -> list[Any]:
    """Those whose loss is the whole's: a last stage, or the members of a mean."""
    if isinstance(model, Pipeline):
        return [model[-1]]
    if isinstance(model, RANSACRegressor):  # Its own loss only tells outliers.
        return [model.estimator_]
    if isinstance(model, ensemble.StackingRegressor):
        return [model.final_estimator_]
    if isinstance(model, ensemble.VotingRegressor | ensemble.BaggingRegressor):
        return list(model.estimators_)
    if isinstance(model, TransformedTargetRegressor) and model.func is None:
        is_linear = model.transformer is None or isinstance(model.transformer, _LINEAR)
        return [model.regressor_] * is_linear
    return []


def _named(name: Any, levels: list[Any]) -> list[Loss]:
    """``levels`` are the quantiles, or the Tweedie power."""
    loss = next((ours for ours, theirs in _LOSSES.items() if name in theirs.split()), None)
    if loss == "quantile":
        return [Loss(loss, float(level)) for level in levels if 0 < level < 1]
    if loss == "tweedie":
        return list(map(_of_power, levels))
    return [] if loss is None else [Loss(loss)]


def _of_power(power: float) -> Loss:
    """We have no deviance beyond Poisson's and the gamma's, but any is fitted to the mean."""
    if 1 < power < 2:
        return Loss("tweedie", tweedie_power=round(float(power), 6))
    return Loss("poisson" if power == 1 else "gamma" if power == 2 else "squared")
