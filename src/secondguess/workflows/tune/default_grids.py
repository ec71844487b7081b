"""What a search tries when the user names no options."""

from typing import Any

from secondguess.model_text.names import model_name
from secondguess.model_text.spelling import model_text
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import REGRESSOR

_GRIDS: dict[str | None, dict[str, list[Any]]] = {
    "nb": {"alpha": [0.03, 0.1, 0.3, 1.0, 3.0]},
    "tan": {"alpha": [0.1, 0.5, 2.0], "backoff": [0.0, 5.0, 25.0]},
    "aode": {"alpha": [0.1, 0.3, 1.0], "backoff": [0.0, 5.0, 25.0]},
    "logistic": {"C": [0.01, 0.1, 0.3, 1.0, 3.0, 10.0, 100.0]},
    "knn": {"n_neighbors": [1, 3, 5, 9, 15, 25], "weights": ["uniform", "distance"]},
    "c45": {"confidence": [0.05, 0.25, 0.5], "min_samples_leaf": [1, 2, 5, 15]},
    "svm": {"C": [0.25, 1.0, 4.0, 32.0], "gamma_factor": [0.25, 1.0, 4.0]},
    "perceptron": {"max_iter": [5, 20, 100]},
    "mlp": {"learning_rate_init": [0.001, 0.003, 0.01], "weight_decay": [0.0, 0.1]},
    "forest": {"max_features": ["sqrt", 0.4, 0.8], "min_samples_leaf": [1, 3, 10]},
    "bagging": {"n_estimators": [10, 50], "max_features": [0.5, 0.75, 1.0]},
    "adaboost": {"n_estimators": [10, 50, 150], "learning_rate": [0.3, 1.0]},
}
# Where a regressor's best options differ from those of the classifier of its name.
_REGRESSOR_GRIDS: dict[str | None, dict[str, list[Any]]] = {
    "linear": {"alpha": [0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]},
    "knn": {"n_neighbors": [3, 5, 9, 15, 25, 50], "weights": ["uniform", "distance"]},
    "forest": {"max_features": [0.25, 0.5, 1.0], "extra_trees": [False, True]},
}
# These ensembles are tuned through a member.
_MEMBERS: dict[str | None, str] = {"rectify": "rectifier", "costs": "estimator"}


def default_grid(model: Any) -> dict[str, list[Any]]:
    """A small grid over the options that matter most for this model."""
    name = model_name(model)
    if name in _MEMBERS and (member := getattr(model, _MEMBERS[name])) is not None:
        return {f"{_MEMBERS[name]}__{key}": values for key, values in default_grid(member).items()}
    grids = _GRIDS | _REGRESSOR_GRIDS if REGRESSOR.accepts(model) else _GRIDS
    if name not in grids:
        raise OptionError(
            f"There is no default grid for {model_text(model)}. Name the options to try, as in "
            "options={'name': [1, 2]} (--option name=1,2)."
        )
    return grids[name]
