"""What a regressor's prediction should be: a mean, a median, a count or a quantile."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import Rule, number

_NAMES = ("squared", "absolute", "poisson")
_QUANTILE = re.compile(r"(?:quantile\s*[=:]\s*)?(\d*\.?\d+)\s*(%?)")
_LEVEL = number(above=0, below=1)
# One prediction of zero for a row that counted something would otherwise outweigh all the others.
COUNT_FLOOR = 1e-6


@dataclass(frozen=True)
class Loss:
    """``level`` is the share of targets that should fall below the prediction, for a quantile."""

    name: str = "squared"
    level: float | None = None

    @classmethod
    def parse(cls, option: Any) -> "Loss":
        LOSS.check("loss", option)
        name = str(option).strip().lower()
        return cls(name) if name in _NAMES else cls("quantile", _level(option))

    @property
    def option(self) -> str | float:
        """What a user would give for it."""
        return self.name if self.level is None else self.level

    @property
    def quantile(self) -> float | None:
        """The quantile that is the best prediction, or None if that is the mean."""
        return 0.5 if self.name == "absolute" else self.level

    def of_rows(self, truth: Floats, predicted: Floats) -> Floats:
        errors = truth - predicted
        if self.level is not None:
            return np.maximum(self.level * errors, (self.level - 1) * errors)
        if self.name == "poisson":
            means = np.maximum(predicted, COUNT_FLOOR)
            return 2 * (xlogy(truth, truth / means) - truth + means)
        return np.abs(errors) if self.name == "absolute" else errors**2

    def best_constant(self, truth: Floats, weights: Floats) -> float:
        if self.quantile is None:
            return float(np.average(truth, weights=weights))
        return float(np.quantile(truth, self.quantile, weights=weights, method="inverted_cdf"))

    def check_target(self, name: str, truth: Floats) -> None:
        if self.name == "poisson" and (truth.min() < 0 or not truth.any()):
            found = f"holds {truth.min():g}" if truth.any() else "is always 0"
            raise DataError(
                f"The Poisson loss is for counts, but the target {name!r} {found}. "
                "Choose another loss."
            )

    def _is_sound(self) -> bool:
        return self == Loss.parse(self.option)


def _level(option: Any) -> Any:
    if isinstance(option, str) and (found := _QUANTILE.fullmatch(option.strip().lower())):
        return float(found[1]) / (100 if found[2] else 1)
    return float(option) if _LEVEL.accepts(option) else None


LOSS = Rule(
    "'squared', 'absolute', 'poisson', or a quantile such as 0.9",
    lambda value: str(value).strip().lower() in _NAMES or _LEVEL.accepts(_level(value)),
)
