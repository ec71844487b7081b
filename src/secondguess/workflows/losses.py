"""The option ``loss``, passed on to the models that can be fitted to it."""

from typing import Any

from sklearn.base import clone

from secondguess.core.losses import Loss
from secondguess.core.members import member_name
from secondguess.core.model import TableModel
from secondguess.learners.linear import LinearRegressor
from secondguess.runtime.errors import OptionError, notice


def with_loss(model: Any, option: Any, *, must_fit: bool = False) -> Any:
    """A copy that is fitted to the loss; or else the model as it is, with a notice.

    With ``must_fit``, it is an error if one of ours would give a mean in place of a quantile.
    """
    if option is None:
        return model
    loss = Loss.parse(option)
    if (fitted_to := _fitted_to(model, loss)) is not None:
        return fitted_to
    if must_fit and loss.quantile is not None and isinstance(model, TableModel):
        raise OptionError(
            f"{member_name(model)} answers with a mean, so it cannot be fitted to --loss "
            f"{loss.option}. Choose a model that has the option loss, such as auto or linear."
        )
    if loss != Loss():
        notice(f"{member_name(model)} is judged by --loss {loss.option}, but not fitted to it.")
    return model


def own_loss(models: list[Any]) -> str | float | None:
    """The loss that all these models have been given, if there is one."""
    found = {getattr(x, "_loss", None) if isinstance(x, TableModel) else None for x in models}
    loss = found.pop() if len(found) == 1 else None
    return None if loss is None else loss.option


def _fitted_to(model: Any, loss: Loss) -> Any:
    """None if the model, or any member that gives its answers, has no such option."""
    if not isinstance(model, TableModel):  # Other libraries' losses go by other names.
        return None
    options = model.get_params(deep=False)
    if "loss" in options:
        return clone(model).set_params(loss=loss.option)
    if "final_estimator" in options:
        name, member = "final_estimator", options["final_estimator"] or LinearRegressor()
    else:
        name = "estimators" if "estimators" in options else "estimator"
        member = options.get(name)
    changed = _all_fitted_to(member, loss) if name == "estimators" else _fitted_to(member, loss)
    return None if changed is None else clone(model).set_params(**{name: changed})


def _all_fitted_to(members: Any, loss: Loss) -> list[Any] | None:
    """Each may come with a name."""
    changed = []
    for item in members:
        *name, member = item if isinstance(item, tuple) else (item,)
        if (member := _fitted_to(member, loss)) is None:
            return None
        changed.append((*name, member) if name else member)
    return changed
