"""What the training workflows settle once they have the rows: the loss, and rates of exposure."""

from typing import Any

import numpy as np

from secondguess.core.estimators.exposure import EXPOSURE, RateRegressor, as_rates, find_exposure
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.tweedie import choose_power
from secondguess.runtime.errors import OptionError, notice, without_notices
from secondguess.runtime.options import NONE
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.workflows.options import own_loss, with_loss

# Whole numbers whose mean, but for the zeros, is larger than this are amounts rather than counts.
_LARGEST_COUNT = 20


def loss_for_kind(loss: Any, exposure: Any) -> Any:
    """For ``ModelsByKind``. An exposure says that the target is a number, as a loss does."""
    (EXPOSURE | NONE).check("exposure", exposure)
    return "squared" if loss is None and exposure is not None else loss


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
