"""Another library's fitted model, with the rows to compare with."""

from typing import Any

from secondguess.core.estimators.model import TableModel
from secondguess.evaluation.external.frozen import check_other_model, frozen
from secondguess.evaluation.external.other_models import columns_taken
from secondguess.io.datasets import Input
from secondguess.io.outputs import unused_name
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.table import Table


def adapted(model: Any, reference: Input | None, target: Any) -> tuple[TableModel, Table]:
    """The model, and the reference rows, which say what its columns are."""
    check_other_model(model)
    name = type(model).__name__
    if reference is None:
        raise OptionError(
            f"A {name} keeps no rows to compare with. Give some, such as the training rows, as "
            "reference."
        )
    X = reference.read(needs_target=False).X
    if names := columns_taken(model, list(getattr(X, "columns", ()))):
        X = X[reference.columns(X, names)].set_axis(names, axis=1)
    elif isinstance(target, str):
        X = X.drop(columns=target, errors="ignore")
    if not len(table := encode(X)):
        raise DataError("The reference has no rows.")
    name = target if isinstance(target, str) else unused_name("target", X)
    return frozen(model, table, name), table
