"""Printing numbers in the target's units."""

import math

import numpy as np

from secondguess.runtime.arrays import Floats

_DIGITS, _DIGITS_IN_FILES = 4, 10


def quantity_text(number: float) -> str:
    """To four digits, or to the unit if it is larger: 0.01234, 12.35 and 123,457."""
    if not number or not math.isfinite(number):
        return f"{number:z.0f}"
    power = math.floor(math.log10(abs(float(f"{number:.{_DIGITS}g}"))))
    if not -6 <= power < 15:
        return f"{number:.{_DIGITS - 1}e}"
    return f"{number:,.{max(_DIGITS - 1 - power, 0)}f}"


def rounded(numbers: Floats) -> Floats:
    """To the significant digits that are worth writing to a file."""
    powers = np.floor(np.log10(np.abs(numbers), out=np.zeros(len(numbers)), where=numbers != 0))
    scales = 10.0 ** np.clip(_DIGITS_IN_FILES - 1 - powers, 0, 300)
    return np.rint(numbers * scales) / scales
