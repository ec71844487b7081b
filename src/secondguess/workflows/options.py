"""Options that mean the same in several workflows."""

import copy
import os
from collections.abc import Callable, Collection
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from secondguess.core.estimators.model import TableModel
from secondguess.core.estimators.unwrapping import fitted_parts, set_threads
from secondguess.core.scoring.losses import LOSS
from secondguess.core.scoring.objective import Objective
from secondguess.external.fitted import own_model
from secondguess.external.given import Given
from secondguess.io.datasets import Names, as_names, is_file
from secondguess.io.outputs import FilePath, check_output, is_named_as_table
from secondguess.io.writing import table_suffix
from secondguess.runtime.dask_cluster import on_cluster
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import FLAG, NONE, SHARED_RULES, whole
from secondguess.storage.files import load
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import is_among


def check_run_options(random_state: int = 0, n_jobs: int | None = None) -> None:
    whole(0).check("random_state", random_state)
    SHARED_RULES["n_jobs"].check("n_jobs", n_jobs)


def model_or_predictions(
    model: Any, predicted: Any, probabilities: Any, kind: Callable[[Any], bool | None]
) -> Any:
    """Whichever was given, for ``as_fitted``."""
    if (model is None) == (predicted is None and probabilities is None):
        raise OptionError("Give either a model, or predictions: predicted, probabilities or both.")
    return Given(predicted, probabilities, kind) if model is None else model


def check_scoring_options(threshold: Any, costs: Any, loss: Any) -> None:
    """For a model that is only scored, so that a threshold and costs can go together."""
    Objective.check_options(threshold, None)
    Objective.check_options(None, costs)
    (LOSS | NONE).check("loss", loss)


def check_table_output(flag: str, path: FilePath | None, *inputs: Any) -> None:
    if path is not None:
        check_output(flag, path, *inputs)
        table_suffix(path)


def check_model_output(path: FilePath | None, *inputs: Any) -> None:
    if path is not None:
        check_output("--output", path, *inputs)
        if is_named_as_table(path):
            raise OptionError(f"--output is for the model, not a table. Try model.sg, not {path}.")


def opened(model: Any, n_jobs: int | None = None, *, trusted: Collection[str] = ()) -> Any:
    """From its file, if it is a path. With ``n_jobs``, one of ours is a copy with those threads."""
    check_run_options(n_jobs=n_jobs)
    if isinstance(model, str | os.PathLike):
        try:
            model = load(model, trusted=trusted)
        except DataError as error:
            if is_named_as_table(model):
                raise DataError(f"{error} The model comes first, and then the table.") from None
            raise
    elif n_jobs is not None and list(fitted_parts(model)):
        model = copy.deepcopy(model)
    if n_jobs is not None:
        set_threads(model, n_jobs)
    return model


def fitted_model(
    model: Any, n_jobs: int | None = None, *, trusted: Collection[str] = ()
) -> TableModel:
    """For a job that has no rows to learn a signature from, so it takes only our own models."""
    name = f"{model} holds" if is_file(model) else "The model is"
    return own_model(opened(model, n_jobs, trusted=trusted), name)


def require_loss(model: TableModel, loss: Any) -> None:
    if loss is None and not model._knows_loss:
        raise OptionError(
            f"The loss that {model._name} was fitted to cannot be read for certain. Give --loss: "
            "squared for a mean, absolute for a median, poisson, or a quantile such as 0.9."
        )


def check_splittable(examples: Examples, purpose: str) -> None:
    for noun, values in [("group", examples.groups), ("time", examples.times)]:
        if values is not None and values.min() == values.max():
            raise DataError(
                f"Every row has the same {noun}, so none can be held out to {purpose}. "
                "Choose another column."
            )


def refuse_class_options(model: TableModel, **options: Any) -> None:
    """For a regressor, any of these that is given is an error."""
    given = [name for name, value in options.items() if value is not None and value is not False]
    if given and model._is_numeric:
        raise OptionError(
            f"--{given[0]} is for classes, but the model predicts a number, "
            f"{model.target_.name!r}. Leave it out."
        )


def make_preparer(
    y: Any, drop: Names, as_is: Names, text: Names, prepare: bool
) -> TablePreparer | None:
    FLAG.check("prepare", prepare)
    flags = {"--target": [y] if isinstance(y, str) else [], "--drop": list(as_names(drop))}
    for flag, names in {"--as-is": list(as_names(as_is)), "--text": list(as_names(text))}.items():
        for other, taken in flags.items():
            if both := [name for name in names if name in taken]:
                raise OptionError(f"{both[0]!r} is named for {other} and {flag}. Choose one.")
        flags[flag] = names
    if not prepare and flags["--text"]:
        raise OptionError("--text is part of preparing. Leave out it or --no-prepare.")
    keep, free_text = flags["--as-is"] or None, flags["--text"] or None
    return TablePreparer(keep=keep, text=free_text) if prepare else None


def dropped_in_reading(drop: Names, groups: Any, time: Any) -> tuple[Any, ...]:
    """``drop``, but for a group or time column, which must still be read."""
    return tuple(x for x in as_names(drop) if not (is_among(groups, [x]) or is_among(time, [x])))


def prepares_by_default(prepare: bool | None, X: Any, y: Any, as_is: Names, text: Names) -> bool:
    """A raw table is prepared, as by the commands. ``X`` and ``y`` as for ``fit`` are not."""
    is_raw = is_file(X) or isinstance(y, str) or as_is is not None or text is not None
    return is_raw if prepare is None else prepare


def using(scheduler: Any) -> AbstractContextManager[None]:
    """The given Dask cluster, or else whichever is already in use."""
    return nullcontext() if scheduler is None else on_cluster(scheduler)
