"""The settings that a search tries: the user's, or else each model's usual ones."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

from scipy import stats
from sklearn.base import clone
from sklearn.model_selection import ParameterGrid, ParameterSampler

from secondguess.model_text.making import make_value
from secondguess.model_text.names import model_name, model_text
from secondguess.model_text.parsing import split_list
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.runtime.options import NONE, REGRESSOR, whole
from secondguess.table.estimator import TableEstimator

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


MAX_SETTINGS = 10_000
USUAL_DRAWS = 20
# A range of positive numbers with ends this far apart is drawn evenly in the logarithm.
LOGARITHMIC_RATIO = 50

_RANGE = re.compile(r"\s*([-\d.eE+]+?)\s*\.\.\s*([-\d.eE+]+)\s*")

Setting = dict[str, Any]


def list_settings(
    options: Any, n_iter: int | None, seed: int, numeric: bool = False
) -> list[Setting]:
    """Every combination of the options' values, or ``n_iter`` drawn from them at random.

    With ``numeric``, a value that names a model means the regressor.
    """
    (whole(1, MAX_SETTINGS) | NONE).check("n_iter", n_iter)
    grids = options if isinstance(options, list) else [options]
    if not grids or not all(isinstance(grid, Mapping) and grid for grid in grids):
        raise OptionError(
            "options must map options to the values to try, as in {'n_neighbors': [1, 5, 15]}."
        )
    spaces = [
        {
            _option_path(name): _values(_option_path(name), values, numeric)
            for name, values in grid.items()
        }
        for grid in grids
    ]
    if any(hasattr(values, "rvs") for space in spaces for values in space.values()):
        drawn = ParameterSampler(spaces, n_iter or USUAL_DRAWS, random_state=seed % 2**32)
        return _distinct(drawn)
    size = sum(math.prod(map(len, space.values())) for space in spaces)
    if n_iter is not None and n_iter < size:
        return _distinct(ParameterSampler(spaces, n_iter, random_state=seed % 2**32))
    if size > MAX_SETTINGS:
        raise OptionError(
            f"The grid has {size:,} settings, and the limit is {MAX_SETTINGS:,}. "
            "Give fewer values, or draw some at random with n_iter (--draws)."
        )
    return _distinct(ParameterGrid(spaces))


def with_setting(model: Any, setting: Setting) -> Any:
    """A copy of the model with these options set, and checked."""
    model = clone(model)
    # A member is chosen before its own options are set.
    for path in sorted(setting, key=lambda path: path.count("__")):
        known = model.get_params()
        if path not in known:
            raise OptionError(_unknown_option(model, path, known))
        model.set_params(**{path: clone(setting[path], safe=False)})
    if isinstance(model, TableEstimator):
        model._check_options()
    return model


def _option_path(name: object) -> str:
    return str(name).strip().replace(".", "__")


def _values(path: str, values: Any, numeric: bool) -> Any:
    if isinstance(values, str):
        values = _parse_values(path, values, numeric)
    if hasattr(values, "rvs"):
        return values
    is_list = isinstance(values, Iterable) and not isinstance(values, Mapping)
    if not is_list or not (values := list(values)):
        raise OptionError(f"{path} needs a list of values to try, or a distribution: {values!r}.")
    return values


def _parse_values(path: str, text: str, numeric: bool) -> Any:
    """From ``"1, 5, 15"`` or ``"0.01..100"``."""
    ends = _RANGE.fullmatch(text)
    if ends is None:
        return [make_value(path, piece, numeric) for piece in split_list(text)]
    low, high = (make_value(path, end) for end in ends.groups())
    if isinstance(low, str) or isinstance(high, str) or not -1e18 < low < high < 1e18:
        raise OptionError(f"{path}'s range is {text!r}. Write two numbers, as in 0.01..100.")
    if isinstance(low, int) and isinstance(high, int):
        return stats.randint(low, high + 1)
    is_wide = low > 0 and high / low >= LOGARITHMIC_RATIO
    return _Rounded(stats.loguniform(low, high) if is_wide else stats.uniform(low, high - low))


class _Rounded:
    """Draws of few digits, so that the winning model's text is short and exact."""

    def __init__(self, distribution: Any) -> None:
        self._distribution = distribution

    def rvs(self, random_state: Any) -> float:
        drawn = self._distribution.rvs(random_state=random_state)
        low, high = self._distribution.support()
        rounded = float(f"{drawn:.3g}")
        return rounded if low < rounded < high else float(drawn)


def _distinct(settings: Iterable[Setting]) -> list[Setting]:
    return list({repr(setting): setting for setting in settings}.values())


def _unknown_option(model: Any, path: str, known: Mapping[str, Any]) -> str:
    problem = f"{model_text(model)} has no option {path!r}."
    member = path.rpartition("__")[0]
    if member in known and known[member] is None:
        return f"{problem} Name its {member} in the model, so that it has options to set."
    nested = [option for option in known if option.endswith(f"__{path}")]
    hint = f" Did you mean {nested[0]!r}?" if nested else suggestion(path, known)
    return f"{problem}{hint} Its options are {listing(known, limit=40)}."
