"""The options ``loss`` and ``exposure``: what a model is fitted to, and what it is judged by."""

from typing import Any

import numpy as np
from sklearn.base import clone

from secondguess.core.estimators.exposure import RateRegressor, as_rates, find_exposure
from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective, objective_for, with_given_loss
from secondguess.core.scoring.tweedie import choose_power
from secondguess.ensembles.stacking import StackingRegressor
from secondguess.learners.linear import LinearRegressor
from secondguess.model_text.names import model_name
from secondguess.runtime.errors import OptionError, notice, without_notices
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column

# Whole numbers whose mean, but for the zeros, is larger than this are amounts rather than counts.
_LARGEST_COUNT = 20


def with_loss(model: Any, option: Any, *, must_fit: bool = False) -> Any:
    """A copy that is fitted to the loss; or else the model as it is, with a notice.

    With ``must_fit``, it is an error if one of ours would give a mean in place of a quantile.
    """
    if option is None or (loss := Loss.parse(option)) == Loss.parse(own_loss([model]) or "squared"):
        return model
    copy = clone(model)
    if isinstance(copy, StackingRegressor) and copy.final_estimator is None:
        copy.set_params(final_estimator=LinearRegressor())
    if all(map(_has_option, parts := _predicting_parts(copy))):
        for part in parts:
            part.set_params(loss=loss.option)
        return copy
    name = model_name(model) or member_name(model)
    if must_fit and loss.quantile is not None and isinstance(model, TableModel):
        raise OptionError(
            f"{name} cannot be fitted to --loss {loss.option}. Choose a model that "
            "has the option loss, such as auto, forest or linear."
        )
    notice(f"{name} is judged by --loss {loss.option}, but not fitted to it.")
    return model


def own_loss(models: list[Any]) -> str | float | None:
    """The loss that all these models, or the members that give their predictions, were given."""
    parts = [part for model in models for part in _predicting_parts(model)]
    losses = {Loss.parse(part.loss) if _has_option(part) else None for part in parts}
    loss = losses.pop() if len(losses) == 1 else None
    return None if loss is None else loss.option


def _has_option(model: Any) -> bool:
    """Other libraries' losses go by other names."""
    return isinstance(model, TableModel) and hasattr(model, "loss")


def _predicting_parts(model: Any) -> list[Any]:
    """The last stage of a stack, the members that are averaged, or the model itself."""
    if _has_option(model) or not isinstance(model, TableModel):
        return [model]
    for option in ("final_estimator", "estimator", "estimators"):
        if hasattr(model, option):
            given = getattr(model, option)
            members = given if isinstance(given, list | tuple) else [given]
            unnamed = (member[-1] if isinstance(member, tuple) else member for member in members)
            return [part for member in unnamed for part in _predicting_parts(member)]
    return [model]


def judged_by_loss(own: Objective, target: Column, loss: Any) -> Objective:
    """A fitted model's objective, with the user's loss in place of its own."""
    if loss is None:
        return own
    if target.is_nominal:
        raise OptionError("--loss is for a numeric target, but the model predicts classes.")
    return with_given_loss(own, loss)


def judged_by(
    own: Objective, examples: Examples, positive: Any, threshold: Any, costs: Any, loss: Any
) -> Objective:
    """A fitted model's objective with the user's options, on rows that may lack some classes."""
    target, own = examples.target, judged_by_loss(own, examples.target, loss)
    if examples.is_numeric:
        return objective_for(examples, positive, threshold, costs, None, own)
    known = np.ones(examples.n_classes, bool)
    return own.with_options(target, examples.class_totals, positive, threshold, costs, known)


def require_loss(model: TableModel, loss: Any) -> None:
    if loss is None and not model._knows_loss:
        raise OptionError(
            f"The loss that {model._name} was fitted to cannot be read for certain. Give --loss: "
            "squared for a mean, absolute for a median, poisson, tweedie, gamma, or a quantile "
            "such as 0.9."
        )


def settle_loss(
    models: list[Any], loss: Any, examples: Examples, exposure: Any
) -> tuple[list[Any], Any]:
    """The models and their loss: with a Tweedie power, and by default one that suits a rate."""
    option, exposures, rates = loss or own_loss(models), None, examples
    if not examples.is_numeric:
        return models, option
    if exposure is not None:
        position = find_exposure(examples, exposure)
        exposures = examples.table.cells[:, position]
        others = np.delete(np.arange(len(examples.table.schema)), position)
        rates = as_rates(examples.with_table(examples.table.select(others)), exposures)
    wanted = Loss.parse(option or "squared")
    if exposure is not None and wanted.quantile is not None:
        raise OptionError("Only a mean scales with --exposure. Choose poisson, tweedie or gamma.")
    is_default = exposure is not None and loss is None and wanted == Loss()
    wanted = _usual_loss(examples) if is_default else wanted
    if not (is_default or wanted.lacks_power):
        return models, option
    wanted.check_target(examples.target.name, examples.y)
    if wanted.lacks_power:
        wanted = Loss("tweedie", tweedie_power=choose_power(rates, exposures))
    notice(f"The loss is {wanted.option}, which suits these rows best. --loss sets another.")
    with without_notices():  # Those came when the models were built.
        return [with_loss(model, wanted.option) for model in models], wanted.option


def _usual_loss(examples: Examples) -> Loss:
    y = examples.y
    if y.min() < 0 or not y.any():
        return Loss()
    is_count = (y % 1 == 0).all() and y[y > 0].mean() <= _LARGEST_COUNT
    return Loss("poisson" if is_count else "tweedie")


def with_exposure(model: Any, exposure: Any, examples: Examples) -> Any:
    """The model, with its preparer if it has one, for rates that this column multiplies."""
    if exposure is None:
        return model
    if isinstance(model, PreparedModel):
        return RateRegressor(
            model.estimator, model.preparer, exposure=exposure, n_jobs=model.n_jobs
        )
    return RateRegressor(model, TablePreparer(keep=examples.table.schema.names), exposure=exposure)
