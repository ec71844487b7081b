"""Checks that a target can be classified, and the matching of later rows' classes to it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.examples import Examples, require_two_classes
from secondguess.table.schema import Column

# Up to this many values are always taken for classes.
FEW_CLASSES = 20
MAX_UNDECLARED_NUMBERS = 100
MIN_ROWS_A_NUMBER = 5
MAX_SHARE_DISTINCT = 0.8


def check_target(examples: Examples) -> None:
    """Refuse a target of one class, or one that looks like a quantity or an identifier."""
    require_two_classes(examples)
    target, n_classes = examples.target, int(np.count_nonzero(examples.class_totals))
    if n_classes <= FEW_CLASSES:
        return
    found = f"{counted(n_classes, 'distinct value')} in {counted(len(examples), 'row')}"
    if not target.declared and all(isinstance(value, int | float) for value in target.values):
        if n_classes > min(MAX_UNDECLARED_NUMBERS, len(examples) / MIN_ROWS_A_NUMBER):
            raise DataError(
                f"The target {target.name!r} looks continuous: it is a number with {found}. "
                "Cut it into classes first, or choose another target. If the numbers do name "
                "classes, make the column a categorical (--nominal)."
            )
        notice(f"The target {target.name!r} is a number with {found}. Each is taken as a class.")
    elif n_classes > MAX_SHARE_DISTINCT * len(examples):
        raise DataError(
            f"The target {target.name!r} looks like an identifier, with {found}. "
            "Choose another target."
        )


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
            f"Training had no class {listing(new)}, so the answer is wrong for "
            f"{counted(n_new_rows, 'test row')}.{suggestion(new[0], known.values)}"
        )
