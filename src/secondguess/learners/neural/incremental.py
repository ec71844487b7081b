"""Incremental fitting of networks: classes known in advance, and networks that gain inputs."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.learners.neural.coding import InputCoding
from secondguess.runtime.errors import DataError, listing
from secondguess.table.examples import Examples, encode_target
from secondguess.table.schema import Column


def with_all_classes(examples: Examples, classes: Any, known: Column | None) -> Examples:
    """Rows relabelled by the whole problem's classes: the ``known`` ones, or else those given."""
    target = known
    if classes is not None:
        given = replace(encode_target(classes)[0], name=examples.target.name)
        target = known or given
        if (target.codes_of(given.values) < 0).any():
            raise DataError(
                f"classes={listing(given.values)} is not the same as before, when it was "
                f"{listing(target.values)}. To change the classes, start a new model."
            )
    if target is None and not examples.target.declared:
        raise DataError(
            "The first call to partial_fit needs classes=, listing every class that will occur, "
            "or a categorical y."
        )
    target = target or examples.target
    if len(target.values) < 2:
        raise DataError(f"There is only one class, {listing(target.values)}. Give two or more.")
    y = target.codes_of(examples.target.values)[examples.y]
    if (y < 0).any():
        new = [examples.target.values[code] for code in np.unique(examples.y[y < 0])]
        raise DataError(
            f"y holds {listing(new)}, but the model's classes are {listing(target.values)}. "
            "List every class in classes= on the first call to partial_fit."
        )
    return examples.with_target(target, y)


def with_new_inputs(
    values: np.ndarray, old: InputCoding, new: InputCoding, n_units: int
) -> np.ndarray:
    """A copy of rows of parameters, or of their moments, with zeros for a widened coding's inputs.

    The first layer's weights lead each row, an input at a time.
    """
    place = (len(old.sources) - len(old.design.marked)) * n_units
    count = (len(new.sources) - len(old.sources)) * n_units
    return np.ascontiguousarray(np.insert(values, np.full(count, place), 0, axis=1))
