"""``feature_importances_`` for any model that keeps a profile of its training rows."""

from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from secondguess.core.effects.sampling import SampledShapley
from secondguess.core.effects.shapley import typical_rows
from secondguess.core.estimators.profile import Profile
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import single_threaded_blas

_MOST_ROWS, _FEWEST_ROWS, _CELLS = 200, 50, 10_000
_importances: WeakKeyDictionary[Profile, Floats] = WeakKeyDictionary()


class EffectImportances:
    """Gives a model ``feature_importances_``, at no cost in fitting."""

    @property
    def feature_importances_(self: Any) -> Floats:
        """Each column's share in the mean size of the effects, on up to 200 rows of the profile.

        They are computed when first read.
        """
        if (profile := self.profile_) is None:
            raise AttributeError(
                "feature_importances_ needs a fitted model with a profile of its training rows. "
                "Without one, use explain with a reference."
            )
        if profile not in _importances:
            method = SampledShapley(self, typical_rows(self, profile.scored_sample))
            size = max(_FEWEST_ROWS, _CELLS // len(self._used_positions()))
            rows = typical_rows(self, profile.scored_sample, min(size, _MOST_ROWS))
            with single_threaded_blas():
                values = method(rows).values
            sizes = np.abs(values / (np.abs(values).max() or 1)).sum(axis=(0, 2)).round(9)
            _importances[profile] = sizes / (sizes.sum() or 1)
        return _importances[profile].copy()
