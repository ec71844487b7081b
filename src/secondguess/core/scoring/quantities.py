"""Printing numbers in the target's units."""

import math

import numpy as np

from secondguess.runtime.arrays import Floats

_DIGITS, _DIGITS_IN_FILES, _DIGITS_OF_SPREAD, _DIGITS_IN_FLOAT = 4, 10, 6, 15


def quantity_text(number: float) -> str:
    """To four digits, or to the unit if it is larger: 0.01234, 12.35 and 123,457."""
    if not number or not math.isfinite(number):
        return f"{number:z.0f}"
    power = math.floor(math.log10(abs(float(f"{number:.{_DIGITS}g}"))))
    if not -6 <= power < 15:
        return f"{number:.{_DIGITS - 1}e}"
    return f"{number:,.{max(_DIGITS - 1 - power, 0)}f}"


def rounded(numbers: Floats, spread: float = 100.0) -> Floats:
    """To ten digits, or as many more as show a small part of the target's ``spread``.

    The last digits of a float depend on how BLAS groups the rows of a batch.
    """
    powers = np.floor(np.log10(np.abs(numbers), out=np.zeros(len(numbers)), where=numbers != 0))
    needed = _DIGITS_OF_SPREAD - math.floor(math.log10(spread)) if 0 < spread < math.inf else 0
    decimals = np.maximum(_DIGITS_IN_FILES - 1 - powers, needed)
    scales = 10.0 ** np.clip(decimals, 0, 300)
    return np.where(
        decimals + powers < _DIGITS_IN_FLOAT, np.rint(numbers * scales) / scales, numbers
    )
