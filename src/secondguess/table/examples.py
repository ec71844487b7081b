"""A Table with a target and a weight for each row: what a model learns from."""

from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from sklearn.utils.validation import column_or_1d

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.table.columns import as_quantities, factorize, sorted_labels, tidied
from secondguess.table.frames import series_array
from secondguess.table.monotone import Constraints
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.table.value_counts import WholeTable

_N_STRATA = 10
_MANY_GROUPS = 30


def are_people(groups: Codes | None) -> bool:
    """Few groups are places or kinds. Many may be people, whose own words are theirs alone."""
    return groups is not None and len(np.unique(groups)) >= _MANY_GROUPS


@dataclass(frozen=True, eq=False)
class Examples:
    """Labelled rows. ``y`` holds positions in ``target.values``, some of which may never occur;
    or, if the target is numeric, the numbers themselves.

    ``groups`` (codes, not all of which need occur), ``times`` and the ``gap`` until a row's target
    is known say how the rows may be split: see ``inner_folds``. ``constraints`` are for a
    model that honours them. ``whole`` tells of a table of which these are a sample, if a model
    is to learn from all of it.
    """

    table: Table
    target: Column
    y: Targets
    weights: Floats
    groups: Codes | None = None
    times: Floats | None = None
    gap: float = 0.0
    constraints: Constraints | None = None
    whole: WholeTable | None = None

    def __post_init__(self) -> None:
        kind = np.float64 if self.is_numeric else np.int32
        object.__setattr__(self, "y", np.require(self.y, kind, ["C", "W"]))
        object.__setattr__(self, "weights", np.require(self.weights, np.float64, ["C", "W"]))

    def __len__(self) -> int:
        return len(self.y)

    @property
    def is_numeric(self) -> bool:
        return not self.target.is_nominal

    @property
    def n_outputs(self) -> int:
        """What a model gives for each row: a probability for each class, or one number."""
        return 1 if self.is_numeric else self.n_classes

    @property
    def holders(self) -> Any:
        """Whose each row is: its group's, if those may be people, or else its own."""
        return self.groups if are_people(self.groups) else np.arange(len(self))

    @property
    def strata(self) -> Codes:
        """What folds spread evenly: the classes, or the tenths of a numeric target."""
        if not self.is_numeric:
            return self.y
        edges = np.quantile(self.y, np.linspace(0, 1, _N_STRATA + 1)[1:-1], method="lower")
        return np.searchsorted(np.unique(edges), self.y).astype(np.int32)

    @property
    def n_classes(self) -> int:
        """How many classes are declared, seen or not."""
        return len(self.target.values)

    @property
    def class_totals(self) -> Floats:
        """The weight of each declared class."""
        return np.bincount(self.y, self.weights, self.n_classes).astype(np.float64)

    @property
    def directions(self) -> Indices:
        """For each column: 1 or -1 if the score must rise or fall with it, and otherwise 0."""
        if self.constraints is None:
            return np.zeros(len(self.table.schema), np.intp)
        return self.constraints.directions(self.table.schema, self.target)

    def take(self, rows: Indices | Mask | slice) -> "Examples":
        return Examples(
            self.table.take(rows),
            self.target,
            self.y[rows],
            self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.times is None else self.times[rows],
            self.gap,
            self.constraints,
            self.whole,
        )

    def with_target(self, target: Column, y: Targets) -> "Examples":
        return replace(self, target=target, y=y)

    def with_table(self, table: Table) -> "Examples":
        return replace(self, table=table)

    def with_weights(self, weights: Floats) -> "Examples":
        return replace(self, weights=weights)


def label_table(
    table: Table,
    y: Any,
    sample_weight: Any = None,
    groups: Codes | None = None,
    times: Floats | None = None,
    gap: float = 0.0,
    *,
    numeric: bool = False,
) -> Examples:
    """Join a Table to a user's target and weights, leaving out rows that have no target."""
    target, values = encode_numeric_target(y) if numeric else encode_target(y)
    if len(values) != len(table):
        raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(values):,}.")
    examples = Examples(
        table, target, values, encode_weights(sample_weight, len(table)), groups, times, gap
    )
    unlabelled = np.isnan(values) if numeric else values < 0
    if unlabelled.all():
        raise DataError(f"Input y contains NaN alone: no row has a value for {target.name!r}.")
    if unlabelled.any():
        notice(f"Left out {counted(unlabelled.sum(), 'row')} with no value for {target.name!r}.")
        examples = examples.take(~unlabelled)
    return examples


def require_two_classes(examples: Examples) -> None:
    present = np.flatnonzero(examples.class_totals)
    if len(present) < 2:
        found = f"one class, {examples.target.values[present[0]]!r}" if len(present) else "no class"
        raise DataError(
            f"The target {examples.target.name!r} has only {found}. "
            "Give rows of at least two classes, or choose another target."
        )


def encode_target(y: Any) -> tuple[Column, Codes]:
    """The classes, in declared order or else sorted, and each row's position (-1 if missing)."""
    name, raw = target_array(y)
    codes, labels = factorize(raw)
    declared = isinstance(raw.dtype, pd.CategoricalDtype)
    codes, labels = tidied(codes, labels, declared, respell=False)
    fraction = next((x for x in labels if isinstance(x, float) and not x.is_integer()), None)
    if fraction is not None and not declared:
        if np.isinf(fraction):
            raise DataError(f"Input y contains infinity, which is no class of {name!r}.")
        raise DataError(
            f"The target {name!r} looks continuous, with values such as {fraction}. To predict "
            "the number, choose a regressor, such as linear. If the numbers do name classes, make "
            "the column a categorical (--nominal)."
        )
    values = labels if declared else sorted_labels(labels)
    target = Column(name, "nominal", tuple(values), declared)
    return target, np.append(target.codes_of(labels), np.int32(-1))[codes]


def encode_numeric_target(y: Any) -> tuple[Column, Floats]:
    """Each row's number, or NaN if it is missing. A duration is in seconds."""
    name, raw = target_array(y, "target")
    return Column(name), as_quantities(name, raw)


def encode_weights(sample_weight: Any, n_rows: int) -> Floats:
    if sample_weight is None:
        return np.ones(n_rows)
    try:
        weights = np.asarray(sample_weight, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise DataError(f"sample_weight must hold numbers: {error}.") from None
    if weights.shape not in [(), (n_rows,)]:
        raise DataError(f"sample_weight has shape {weights.shape}, but needs ({n_rows},).")
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise DataError("Row weights must be finite and not negative.")
    if not weights.any():
        raise DataError("Every row's weight is zero. At least one must be above zero.")
    return np.full(n_rows, weights)


def target_array(y: Any, unnamed: str = "class") -> tuple[str, Any]:
    if y is None:
        raise DataError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, pd.Categorical):
        return unnamed, y
    if nw.dependencies.is_into_series(y):
        name = getattr(y, "name", None)
        return (unnamed if name is None or name == "" else str(name)), series_array(y)
    raw = np.array(y, dtype=object) if isinstance(y, list | tuple) else np.asarray(y)
    try:
        return unnamed, raw if raw.ndim == 1 else column_or_1d(raw, warn=True)
    except ValueError:
        raise DataError(f"y must be one column, not of shape {raw.shape}.") from None
