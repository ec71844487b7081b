"""Whether a target holds classes or numbers, its checks, and the matching of later rows to it."""

import re
import shlex
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.cells.converter import ColumnConverter
from secondguess.io.column_specs import ColumnSpec
from secondguess.io.settings import ReadSettings
from secondguess.io.typed_cells import conform
from secondguess.runtime.arrays import Floats, Indices, Mask, Targets
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.columns import factorize
from secondguess.table.design import is_constant
from secondguess.table.examples import (
    Examples,
    encode_numeric_target,
    encode_target,
    label_table,
    require_two_classes,
    target_array,
)
from secondguess.table.schema import Column
from secondguess.table.table import Table

_AMOUNT = re.compile(r"\W{0,4}(0|[1-9][\d,.' ]*|0[.,]\d+)\W{0,4}")
# A few cells such as "TBD" do not make classes of a column of amounts.
_SHARE_OF_AMOUNTS = 0.9


def are_amounts(labels: Sequence[Any]) -> bool:
    """Whether these are numbers written as text. Codes such as 007 are not."""
    found = sum(bool(_AMOUNT.fullmatch(str(label).strip())) for label in labels)
    return any(isinstance(x, str) for x in labels) and found >= _SHARE_OF_AMOUNTS * len(labels)


def have_currency(labels: Sequence[Any]) -> bool:
    return any(unicodedata.category(sign) == "Sc" for sign in set("".join(map(str, labels))))


def as_numbers(values: Any) -> Any:
    """With any text read as a file's cells would be. Other values stay as they are."""
    name, raw = target_array(values, "target")
    texts = [x for x in factorize(raw)[1] if isinstance(x, str)] if raw.dtype.kind in "OUS" else []
    if not texts:
        return values
    frame = pd.DataFrame({name: np.asarray(raw, dtype=object)})
    expected = [ColumnSpec(name, "numeric", "as regression requires")]
    converter = ColumnConverter(ReadSettings(), None, None, is_file=False, has_options=False)
    try:
        return conform(frame, expected, converter, lambda row: f"Row {row + 1}")[name]
    except DataError:
        if len(texts) == 1 or any(are_amounts([text]) for text in texts):
            raise
    raise DataError(
        f"{name!r} must hold numbers here, but it has {listing(texts, limit=4)}. If those are "
        "classes, choose a classifier, and leave out any --loss."
    )


# Up to this many values are always taken for classes.
FEW_CLASSES = 20
MAX_UNDECLARED_NUMBERS = 100
MIN_ROWS_A_NUMBER = 5
MAX_SHARE_DISTINCT = 0.8
_MOSTLY = 0.5
# The interval of an RMSE sums fourth powers of errors, which must fit in a float.
_LARGEST = 1e60


def is_quantity(y: Any, n_rows: int | None = None) -> bool:
    """Whether these values make no sense as classes, but do as numbers.

    ``n_rows`` is that of the whole table, if they are only a part of it.
    """
    _, raw = target_array(y)
    if isinstance(raw.dtype, pd.CategoricalDtype):
        return False
    codes, labels = factorize(raw)
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    if n_rows is None and _are_rare_amounts(labels, counts):
        return True
    n_rows = n_rows or int(counts.sum())
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        return True
    if len(labels) <= FEW_CLASSES:
        return False
    if _are_numbers(labels) or (are_amounts(labels) and have_currency(labels)):
        return _are_many(len(labels), n_rows)
    is_distinct = len(labels) > MAX_SHARE_DISTINCT * n_rows
    return is_distinct and (are_amounts(labels) or all(isinstance(x, timedelta) for x in labels))


def decide_kind(y: Any, stated: bool | None) -> bool:
    """Whether the target is a number: as ``stated``, or else by its values, with a notice."""
    name, raw = target_array(y, "target")
    numeric = is_quantity(y) if stated is None else stated
    if stated is None:
        tell_of_kind(name, y, numeric)
    if numeric and raw.dtype.kind == "m":
        notice(f"The durations in {name!r} are predicted and scored in seconds.")
    return numeric


def tell_of_kind(name: str, y: Any, numeric: bool) -> None:
    """Say what was made of a target whose kind was not stated, and how to have it otherwise."""
    codes, labels = factorize(raw := target_array(y)[1])
    counts = np.bincount(codes[codes >= 0], minlength=len(labels))
    is_unsigned = bool(labels) and _are_numbers(labels) and min(labels) >= 0
    if numeric:
        notice(
            f"The target {name!r} is taken as a number, so this is a regression. If its values "
            f"name classes, give --nominal {shlex.quote(name)}."
        )
        if is_unsigned and (share := _share_of_zeros(labels, counts)) > _MOSTLY:
            notice(
                f"The target {name!r} is 0 in {share:.0%} of rows. Try --loss poisson for "
                "counts, or --loss tweedie for amounts."
            )
    elif (
        is_unsigned and not isinstance(raw.dtype, pd.CategoricalDtype) and _thin_out(labels, counts)
    ):
        notice(
            f"The target {name!r} has whole numbers from {min(labels):g} to {max(labels):g}, "
            "each taken as a class. If they are counts, give --loss poisson."
        )


def _thin_out(numbers: Sequence[Any], counts: Indices) -> bool:
    """Counts start low and grow rare towards the largest, which codes for classes need not."""
    is_rare = counts[np.argmax(numbers)] < counts.max() / 2
    return len(numbers) > max(min(numbers), 2) and bool(is_rare)


def _share_of_zeros(labels: Sequence[Any], counts: Indices) -> float:
    return float(counts[labels.index(0)] / counts.sum()) if 0 in labels else 0.0


def _are_rare_amounts(labels: Sequence[Any], counts: Indices) -> bool:
    """Mostly zeros, and otherwise sums that seldom recur, as the costs of claims are."""
    if not _are_numbers(labels) or _share_of_zeros(labels, counts) <= _MOSTLY:
        return False
    return len(labels) > max(FEW_CLASSES, counts.sum() - counts.max()) / 2


def read_target(y: Any, numeric: bool) -> tuple[Column, Targets, Mask]:
    """The target, each row's encoded value, and which rows have one."""
    target, values = encode_numeric_target(as_numbers(y)) if numeric else encode_target(y)
    if numeric:
        _check_size(target, values)
    return target, values, ~np.isnan(values) if numeric else values >= 0


def label_like(known: Column, table: Table, y: Any, sample_weight: Any = None) -> Examples:
    """Later rows that have a target, which is encoded as that of training was."""
    if known.is_nominal:
        return match_classes(label_table(table, y, sample_weight), known)
    examples = label_table(table, as_numbers(y), sample_weight, numeric=True)
    _check_size(examples.target, examples.y)
    return examples


def _check_size(target: Column, y: Targets) -> None:
    if len(huge := y[np.abs(y) > _LARGEST]):
        raise DataError(
            f"The target {target.name!r} holds {huge[0]:g}, and errors cannot be scored beyond "
            f"{_LARGEST:g}. If it stands for a missing value, make it one. Otherwise use a larger "
            "unit, or logarithms."
        )


def check_target(examples: Examples) -> None:
    """Refuse a target that never varies, or classes that look like a quantity or an identifier."""
    if examples.is_numeric:
        _check_size(examples.target, examples.y)
        if is_constant(y := examples.y[examples.weights > 0]):
            raise DataError(
                f"The target {examples.target.name!r} is always {examples.target.spell(y[0])}, so "
                "there is nothing to predict. Give rows in which it varies, or choose another."
            )
        if np.ptp(y) < 1 / _LARGEST:
            raise DataError(
                f"The target {examples.target.name!r} varies by only {np.ptp(y):g}, and errors "
                f"cannot be scored below {1 / _LARGEST:g}. Use a smaller unit, or logarithms."
            )
        return
    require_two_classes(examples)
    target, n_classes = examples.target, int(np.count_nonzero(examples.class_totals))
    if n_classes <= FEW_CLASSES:
        return
    found = f"{counted(n_classes, 'distinct value')} in {counted(len(examples), 'row')}"
    if not target.declared and _are_numbers(target.values):
        if _are_many(n_classes, len(examples)):
            raise DataError(
                f"The target {target.name!r} looks continuous: it is a number with {found}. "
                "To predict it, choose a regressor, such as linear. If the numbers do name "
                "classes, make the column a categorical (--nominal)."
            )
        notice(
            f"The target {target.name!r} is a number with {found}. Each is taken as a class. "
            f"To predict the number, give --numeric {shlex.quote(target.name)}."
        )
    elif n_classes > MAX_SHARE_DISTINCT * len(examples):
        raise DataError(
            f"The target {target.name!r} looks like an identifier, with {found}. "
            "Choose another target."
        )


def _are_numbers(labels: Sequence[Any]) -> bool:
    return all(isinstance(label, int | float) for label in labels)


def _are_many(n_numbers: int, n_rows: int) -> bool:
    return n_numbers > min(MAX_UNDECLARED_NUMBERS, n_rows / MIN_ROWS_A_NUMBER)


def positive_class(
    target: Column, totals: Floats, label: Any, known: Mask | None = None
) -> int | None:
    """The named class; or else the rarer of two classes (the later on ties), and none of more.

    ``totals`` are the classes' weights. A named class must have some, or be ``known``.
    """
    present = np.flatnonzero(totals)
    if label is None:
        return int(min(present[::-1], key=lambda code: totals[code])) if len(present) == 2 else None
    code = int(target.codes_of([label])[0])
    allowed = present if known is None else np.flatnonzero(known)
    if code not in allowed:
        classes = [target.values[code] for code in allowed]
        raise OptionError(
            f"The positive class {label!r} is not one of the target's: {listing(classes)}."
            f"{suggestion(label, classes)}"
        )
    return code


def match_classes(examples: Examples, known: Column) -> Examples:
    """Recode test rows to the classes of training. New classes follow the known ones."""
    labels = examples.target.values
    codes = known.codes_of(labels)
    occurs = np.bincount(examples.y, minlength=len(labels)) > 0
    is_new = occurs & (codes < 0)
    new = [labels[code] for code in np.flatnonzero(is_new)]
    check_new_classes(new, int(is_new[examples.y].sum()), len(examples), known)
    codes[is_new] = len(known.values) + np.arange(len(new))
    target = replace(known, values=(*known.values, *new))
    return replace(examples, target=target, y=codes[examples.y])


def check_new_classes(new: Sequence[Any], n_new_rows: int, n_rows: int, known: Column) -> None:
    """Tell of test rows whose class training lacked, and refuse if they are all the rows."""
    if n_new_rows == n_rows:
        raise DataError(
            f"The test rows' classes are {listing(new)}, but training had "
            f"{listing(known.values)}. Spell them alike, or check the target column."
        )
    if new:
        notice(
            f"Training had no class {listing(new)}, so the prediction is wrong for "
            f"{counted(n_new_rows, 'test row')}.{suggestion(new[0], known.values)}"
        )
