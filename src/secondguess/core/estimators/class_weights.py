"""The ``class_weight`` option, as row weights."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from secondguess.runtime.errors import DataError, OptionError, listing
from secondguess.table.examples import Examples

ClassWeight: TypeAlias = str | Mapping[Any, float] | None


def weigh_classes(examples: Examples, class_weight: ClassWeight) -> Examples:
    """Scale each row by its class's weight. "balanced" gives all classes the same total."""
    if class_weight is None:
        return examples
    factors = np.ones(examples.n_classes)
    if isinstance(class_weight, str):
        totals = examples.class_totals
        present = totals > 0
        factors[present] = totals[present].mean() / totals[present]
    else:
        codes = examples.target.codes_of(list(class_weight))
        unknown = [label for label, code in zip(class_weight, codes, strict=True) if code < 0]
        # As in scikit-learn, a fold may lack a listed class, provided that all others are listed.
        if unknown and len(set(codes) - {-1}) < examples.n_classes:
            raise OptionError(
                f"class_weight names {listing(unknown)}, but the classes are "
                f"{listing(examples.target.values)}."
            )
        factors[codes[codes >= 0]] = np.array(list(class_weight.values()))[codes >= 0]
    return examples.with_weights(examples.weights * factors[examples.y])


def weighted_rows(examples: Examples, class_weight: ClassWeight) -> Examples:
    """As ``weigh_classes``, without the rows that then have no weight."""
    examples = weigh_classes(examples, class_weight)
    if not examples.weights.any():
        raise DataError("No row has a weight above zero. Check the row and class weights.")
    return examples if examples.weights.all() else examples.take(examples.weights > 0)
