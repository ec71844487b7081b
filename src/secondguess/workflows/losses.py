"""The option ``loss``, passed on to the models that can be fitted to it."""

from typing import Any

from sklearn.base import clone

from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.ensembles.stacking import StackingRegressor
from secondguess.learners.linear import LinearRegressor
from secondguess.model_text.names import model_name
from secondguess.runtime.errors import OptionError, notice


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
    """The loss that all these models, or the members that give their answers, were given."""
    parts = [part for model in models for part in _predicting_parts(model)]
    losses = {Loss.parse(part.loss) if _has_option(part) else None for part in parts}
    loss = losses.pop() if len(losses) == 1 else None
    return None if loss is None else loss.option


def _has_option(model: Any) -> bool:
    """Other libraries' losses go by other names."""
    return isinstance(model, TableModel) and hasattr(model, "loss")


def _predicting_parts(model: Any) -> list[Any]:
    """The last stage of a stack, the members whose answers are averaged, or the model itself."""
    if _has_option(model) or not isinstance(model, TableModel):
        return [model]
    for option in ("final_estimator", "estimator", "estimators"):
        if hasattr(model, option):
            given = getattr(model, option)
            members = given if isinstance(given, list | tuple) else [given]
            unnamed = (member[-1] if isinstance(member, tuple) else member for member in members)
            return [part for member in unnamed for part in _predicting_parts(member)]
    return [model]
