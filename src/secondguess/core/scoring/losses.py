"""What a regressor's prediction should be: a mean, a median, a count, an amount or a quantile."""

import re
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from scipy.special import xlogy

from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError
from secondguess.runtime.options import Rule, number
from secondguess.runtime.upgrades import Upgrade

_NAMES = ("squared", "absolute", "poisson", "tweedie", "gamma")
_POWERS = {"poisson": 1.0, "gamma": 2.0}
# For a Tweedie loss whose power was neither given nor chosen.
USUAL_POWER = 1.5
_TWEEDIE = re.compile(r"tweedie\s*[=:]\s*(1\.\d{0,9}[1-9]0*)")
_QUANTILE = re.compile(r"(?:quantile\s*[=:]\s*)?(\d*\.?\d+)\s*(%?)")
_LEVEL = number(above=0, below=1)
# One prediction of zero for a row that counted something would otherwise outweigh all the others.
COUNT_FLOOR = 1e-6


@dataclass(frozen=True)
class Loss:
    """``level`` is the share of targets that should fall below the prediction, for a quantile.

    ``tweedie_power`` is None until it is given or chosen.
    """

    name: str = "squared"
    level: float | None = None
    tweedie_power: float | None = None

    _upgrades: ClassVar = [Upgrade("tweedie", add={"tweedie_power": None})]

    @classmethod
    def parse(cls, option: Any) -> "Loss":
        LOSS.check("loss", option)
        name = str(option).strip().lower()
        if found := _TWEEDIE.fullmatch(name):
            return cls("tweedie", tweedie_power=float(found[1]))
        return cls(name) if name in _NAMES else cls("quantile", _level(option))

    @property
    def option(self) -> str | float:
        """What a user would give for it."""
        if self.tweedie_power is not None:
            return f"tweedie={self.tweedie_power}"
        return self.name if self.level is None else self.level

    @property
    def power(self) -> float | None:
        """For a deviance, whose means are positive: the variance grows as this power of them."""
        if self.name == "tweedie":
            return self.tweedie_power or USUAL_POWER
        return _POWERS.get(self.name)

    @property
    def lacks_power(self) -> bool:
        return self.name == "tweedie" and self.tweedie_power is None

    def like(self, own: "Loss") -> "Loss":
        """A Tweedie loss that names no power has that of a model's ``own``."""
        return own if self.lacks_power and own.name == self.name else self

    @property
    def quantile(self) -> float | None:
        """The quantile that is the best prediction, or None if that is the mean."""
        return 0.5 if self.name == "absolute" else self.level

    def of_rows(self, truth: Floats, predicted: Floats) -> Floats:
        errors = truth - predicted
        if self.level is not None:
            return np.maximum(self.level * errors, (self.level - 1) * errors)
        if self.power is not None:
            with np.errstate(invalid="ignore", divide="ignore"):  # See ``cannot_score``.
                return deviance(truth, np.maximum(predicted, COUNT_FLOOR), self.power)
        return np.abs(errors) if self.name == "absolute" else errors**2

    def best_constant(self, truth: Floats, weights: Floats) -> float:
        if self.quantile is None:
            return float(np.average(truth, weights=weights))
        return float(np.quantile(truth, self.quantile, weights=weights, method="inverted_cdf"))

    def cannot_score(self, truth: Floats) -> Mask:
        if self.power is None:
            return np.zeros(len(truth), bool)
        return truth <= 0 if self.name == "gamma" else truth < 0

    def check_scored(self, name: str, truth: Any) -> None:
        """Unlike rows to learn from, those to score may all be 0."""
        if self.cannot_score(truth).any():
            self.check_target(name, truth)

    def check_target(self, name: str, truth: Floats) -> None:
        if self.power is None or truth.min() > 0:
            return
        found = f"holds {truth.min():g}" if truth.any() else "is always 0"
        is_tweedie = truth.min() == 0 and truth.any()
        if self.name == "gamma" or not is_tweedie:
            remedy = "For amounts that may be 0, choose tweedie" * bool(is_tweedie)
            raise DataError(
                f"The {_PURPOSES[self.name]}, but the target {name!r} {found}. "
                f"{remedy or 'Choose another loss, or correct those rows'}."
            )

    def _is_sound(self) -> bool:
        return self == Loss.parse(self.option)


_PURPOSES = {
    "poisson": "Poisson loss is for counts",
    "tweedie": "Tweedie loss is for amounts of 0 or more",
    "gamma": "gamma loss is for amounts above 0",
}


def deviance(truth: Floats, means: Floats, power: float) -> Floats:
    """Tweedie's, from Poisson's at a power of 1 to the gamma deviance at 2."""
    if power == 1:
        return 2 * (xlogy(truth, truth / means) - truth + means)
    if power == 2:
        return 2 * (np.log(means / truth) + truth / means - 1)
    low, high = 1 - power, 2 - power
    halves = truth**high / (low * high) - truth * means**low / low + means**high / high
    return 2 * np.maximum(halves, 0)


def _level(option: Any) -> Any:
    if isinstance(option, str) and (found := _QUANTILE.fullmatch(option.strip().lower())):
        return float(found[1]) / (100 if found[2] else 1)
    return float(option) if _LEVEL.accepts(option) else None


LOSS = Rule(
    "'squared', 'absolute', 'poisson', 'gamma', 'tweedie', 'tweedie=1.5' with a power between 1 "
    "and 2, or a quantile such as 0.9",
    lambda value: (
        (name := str(value).strip().lower()) in _NAMES
        or bool(_TWEEDIE.fullmatch(name))
        or _LEVEL.accepts(_level(value))
    ),
)
