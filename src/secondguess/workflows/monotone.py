"""The option ``monotone`` of the workflows that fit models."""

from typing import Any

from sklearn.base import clone

from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.monotone import constraints_for, honours_monotone, keeping
from secondguess.core.targets import positive_class
from secondguess.io.feature_plan import FeaturePlan
from secondguess.model_text.names import model_name
from secondguess.runtime.errors import OptionError
from secondguess.table.estimator import TableEstimator
from secondguess.table.examples import Examples
from secondguess.table.monotone import MONOTONE, Constraints, Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import is_among


def with_monotone(model: Any, monotone: Monotone) -> Any:
    """A copy with these constraints, as well as any of its own."""
    MONOTONE.check("monotone", monotone)
    if not monotone:
        return model
    if not (honours_monotone(model) and hasattr(model, "monotone")):
        raise OptionError(
            f"{model_name(model) or member_name(model)} cannot honour --monotone. Choose auto, "
            "logistic or linear."
        )
    return clone(model).set_params(monotone={**(model.monotone or {}), **monotone})


def for_examples(
    model: Any, examples: Examples, positive: Any, plan: FeaturePlan | None = None
) -> Any:
    """A copy whose constraints are checked on all the rows, and name their positive class.

    Of two classes of about the same size, folds would differ on which is the rarer.
    """
    if not any(map(_is_constrained, _parts(model))):
        return model
    model = clone(model)
    for part in filter(_is_constrained, _parts(model)):
        if not examples.is_numeric and part.positive is None:
            code = positive_class(examples.target, examples.class_totals, positive)
            part.set_params(positive=None if code is None else examples.target.values[code])
        if part is model:
            _check_joins(constraints_for(examples, *part._monotone_options), plan)
    return model


def _check_joins(constraints: Constraints | None, plan: FeaturePlan | None) -> None:
    """A key or a time picks the related rows, whose features may then go either way."""
    if constraints is None or plan is None or not plan.features:
        return
    for name in constraints.names:
        if is_among(name, plan.main_columns):
            raise OptionError(
                f"The features of related tables depend on {name!r}, so --monotone cannot hold "
                "for it. Leave it out, or constrain a feature by its name."
            )


def as_applied(
    preparer: TablePreparer | None, examples: Examples, monotone: Monotone
) -> TablePreparer | None:
    """The preparer as a model with these constraints will use it."""
    return preparer and keeping(preparer, constraints_for(examples, monotone, None))


def _parts(model: Any) -> list[Any]:
    return [model, *model.get_params().values()] if isinstance(model, TableEstimator) else []


def _is_constrained(part: Any) -> bool:
    return honours_monotone(part) and bool(getattr(part, "monotone", None))
