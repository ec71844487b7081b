"""The boundary that every estimator shares: options checked, input encoded once."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.options import SHARED_RULES, Rule
from secondguess.table.encoding import encode_like
from secondguess.table.few_rows import few_rows
from secondguess.table.schema import Schema
from secondguess.table.table import Table


class TableEstimator(BaseEstimator):
    """A scikit-learn estimator that takes categories, numbers and missing values."""

    # A rule for each option, beyond the shared ones.
    _rules: ClassVar[dict[str, Rule]] = {}

    schema_: Schema

    def _check_options(self) -> None:
        """Check this estimator's options and its members'. Extend it for options that interact."""
        rules = SHARED_RULES | self._rules
        for name, value in self.get_params(deep=False).items():
            if name in rules:
                rules[name].check(f"{type(self).__name__}'s {name}", value)
            for member in estimators_in(value):
                member._check_options()

    def _is_sound(self) -> bool:
        """Whether a loaded model's parts fit together. It may also raise if they do not.

        Kernels check no bounds, so extend it wherever one of them indexes by a fitted array.
        """
        return True

    def _keep_of_rows(self, profile: Any) -> None:
        """Forget what this option does not keep of the training rows, as an old file holds more."""

    def _remember_schema(self, schema: Schema) -> None:
        self.schema_ = schema
        self.n_features_in_ = len(schema)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns' names in training, if they had any."""
        if not self.schema_.named:
            raise AttributeError("The training table had no column names.")
        return np.array(self.schema_.names, dtype=object)

    def _encode(self, X: Any) -> Table:
        """New rows, still holding their unseen values."""
        if "schema_" not in vars(self):  # The full check is slow, beside encoding one row.
            check_is_fitted(self)
        rows = few_rows(X) or X
        name, used = type(self).__name__, self._used_positions()
        return encode_like(rows, self.schema_, name, used, **self._how_to_read)

    @property
    def _how_to_read(self) -> dict[str, Any]:
        """Options of ``encode_like``."""
        return {}

    def _used_positions(self) -> list[int]:
        """The columns that new rows must have."""
        return list(range(len(self.schema_)))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags


def estimators_in(value: Any) -> Iterator[TableEstimator]:
    if isinstance(value, TableEstimator):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from estimators_in(item)
