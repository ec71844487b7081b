"""The models of an experiment, however the user gave them."""

from collections.abc import Iterable, Mapping
from typing import Any

from secondguess.core.estimators.prepared import behind_preparer
from secondguess.core.estimators.text_scoring import plan_for_learner, text_columns
from secondguess.model_text.making import make_model
from secondguess.model_text.names import model_text
from secondguess.model_text.parsing import split_list
from secondguess.runtime.errors import OptionError, notice
from secondguess.runtime.options import CLASSIFIER, NONE, REGRESSOR, Rule
from secondguess.table.estimator import TableEstimator
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer

_MODEL = Rule("model text", lambda model: isinstance(model, str)) | CLASSIFIER | REGRESSOR
_PREPARER = Rule("a TablePreparer", lambda value: isinstance(value, TablePreparer)) | NONE
# A longer repr, as of a pipeline, gives way to the name of its class.
_MAX_REPR = 48


def as_model(model: Any, seed: int, n_jobs: int | None = None, numeric: bool | None = False) -> Any:
    """Text is built with the experiment's seed and threads. An estimator keeps its own.

    ``numeric`` says whether the target is a number, if that is known.
    """
    _MODEL.check("A model", model)
    if isinstance(model, str):
        return make_model(model, regression=numeric, random_state=seed, n_jobs=n_jobs)
    if numeric is not None and REGRESSOR.accepts(model) != numeric:
        kinds = "classes, but the target is a number" if numeric else "numbers, not classes"
        raise OptionError(f"{display_name(model)} is for {kinds}. Choose another model.")
    if isinstance(model, TableEstimator):
        model._check_options()
    return model


def with_preparer(preparer: TablePreparer | None, model: Any) -> Any:
    """The model, behind a preparer that is fitted with it, if there is one."""
    _PREPARER.check("preparer", preparer)
    return model if preparer is None else behind_preparer(model, preparer)


def tell_preparation(preparer: TablePreparer | None, examples: Examples) -> None:
    """What the preparer decides on all the rows. Each fold decides again, from its own."""
    if preparer is not None:
        fitted = plan_for_learner(preparer, examples)
        for line in fitted.describe().splitlines():
            notice(line)
        if preparer.embed and not any(text_columns(fitted, examples)):
            notice("No column is text, so --embed has nothing to read. --text names one.")


def named_models(
    models: Any, seed: int, n_jobs: int | None = None, numeric: bool | None = False
) -> dict[str, Any]:
    """From comma-separated text, a model, a list of either, or a dict that names them."""
    if isinstance(models, str):
        models = split_list(models)
    elif hasattr(models, "fit") or not isinstance(models, Iterable):
        models = [models]
    pairs = (
        models.items() if isinstance(models, Mapping) else [(display_name(m), m) for m in models]
    )
    named: dict[str, Any] = {}
    for name, model in pairs:
        unique, count = str(name), 1
        while unique in named:
            count += 1
            unique = f"{name} ({count})"
        named[unique] = as_model(model, seed, n_jobs, numeric)
    if not named:
        raise OptionError("There are no models to compare. Name at least one, such as 'forest'.")
    return named


def display_name(model: Any) -> str:
    text = model.strip() if isinstance(model, str) else model_text(model)
    is_ours = isinstance(model, str | TableEstimator)
    return text if is_ours or len(text) <= _MAX_REPR else type(model).__name__
