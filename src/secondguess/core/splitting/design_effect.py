"""How much less rows tell when those of a group are alike."""

import numpy as np

from secondguess.runtime.arrays import Codes, Floats


def design_effect(residuals: Floats, groups: Codes | None) -> float:
    """How many rows tell as much as one independent row would (Rao and Scott)."""
    if groups is None or not residuals.any():
        return 1.0
    return max(
        1.0, float(np.square(np.bincount(groups, residuals)).sum() / (residuals @ residuals))
    )
