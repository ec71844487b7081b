"""Transformers that turn columns of numbers into named bins."""

from typing import Any, ClassVar, Self

from sklearn.utils import Tags

from secondguess.runtime.options import Rule, whole
from secondguess.table.binning import Binning, equal_width_binning, mdl_binning
from secondguess.table.encoding import encode
from secondguess.table.examples import label_table
from secondguess.table.table import Table
from secondguess.table.transformer import TableTransformer


class _Discretizer(TableTransformer):
    binning_: Binning

    @property
    def cuts_(self) -> dict[str, list[float]]:
        """The cuts of each column of numbers, by name."""
        named = zip(self.schema_.names, self.binning_.cuts, strict=True)
        return {name: cuts.tolist() for name, cuts in named if cuts is not None}

    def _transform(self, table: Table) -> Table:
        return self.binning_.apply(table)

    def _as_array(self, table: Table) -> Any:
        if self.schema_.is_nominal.any():
            return super()._as_array(table)
        return table.cells

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = []
        return tags


class EqualWidthDiscretizer(_Discretizer):
    """Cut each column of numbers or dates into bins of equal width.

    Bins include their upper edge, and the outer ones are unbounded. Categorical columns and missing
    values stay as they are. A frame's bins are categories such as ``(2.5, 5]``; an array of numbers
    gives each bin's position.

    Parameters
    ----------
    n_bins : int
        How many bins a column gets. A constant column gets one.
    """

    _rules: ClassVar[dict[str, Rule]] = {"n_bins": whole(1, 100_000)}

    def __init__(self, *, n_bins: int = 10) -> None:
        self.n_bins = n_bins

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn each column's range. ``y`` is ignored."""
        self._check_options()
        table = encode(X)
        self.binning_ = equal_width_binning(table, self.n_bins)
        return self._fitted_on(table)


class MDLDiscretizer(_Discretizer):
    """Cut each column of numbers or dates where the class changes (Fayyad and Irani's method).

    A column that says nothing about the class gets one bin. Bins are given as by
    ``EqualWidthDiscretizer``.
    """

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn the cuts from the rows that have a class."""
        table = encode(X)
        self.binning_ = mdl_binning(label_table(table, y, sample_weight))
        return self._fitted_on(table)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
