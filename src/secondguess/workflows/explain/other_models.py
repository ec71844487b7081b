"""Another library's fitted classifier, made to take encoded tables."""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator

from secondguess.core.adapter import Adapter
from secondguess.io.datasets import Input
from secondguess.io.outputs import unused_name
from secondguess.runtime.errors import OptionError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table


def adapted(model: Any, reference: Input | None, target: Any) -> tuple[Adapter, Table]:
    """The model, and the reference rows, which say what its columns are."""
    name = type(model).__name__
    if not hasattr(model, "classes_"):
        raise OptionError(f"The {name} is not a fitted classifier.")
    if reference is None:
        raise OptionError(
            f"A {name} keeps no rows to compare with. Give some, such as the training rows, as "
            "reference."
        )
    X = reference.read(needs_target=False).X
    if (names := getattr(model, "feature_names_in_", None)) is not None:
        X = X[reference.columns(X, list(names))].set_axis(names, axis=1)
    elif isinstance(target, str):
        X = X.drop(columns=target, errors="ignore")
    table, classes = encode(X), tuple(np.asarray(model.classes_).tolist())
    known = Column(
        target if isinstance(target, str) else unused_name("class", X), "nominal", classes
    )
    # A frozen model learns nothing, so any labels will do.
    examples = Examples(table, known, np.zeros(len(table), np.int32), np.ones(len(table)))
    return Adapter(FrozenEstimator(model))._fit_encoded(examples), table
