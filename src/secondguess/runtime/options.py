"""Rules for options, so that a bad one is named with its allowed values before any fitting."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import numpy as np

from secondguess.runtime.errors import OptionError


@dataclass(frozen=True)
class Rule:
    """A test of a value, with a description of what passes it. ``a | b`` allows either."""

    allowed: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: "Rule") -> "Rule":
        return Rule(
            f"{self.allowed} or {other.allowed}",
            lambda value: self.accepts(value) or other.accepts(value),
        )

    def check(self, name: str, value: object) -> None:
        if not self.accepts(value):
            raise OptionError(f"{name} must be {self.allowed}, not {value!r}.")


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and -math.inf < value < math.inf  # type: ignore[operator]


def whole(at_least: int, at_most: float = math.inf) -> Rule:
    bounds = f"of at least {at_least}" if at_most == math.inf else f"from {at_least} to {at_most}"
    return Rule(
        f"a whole number {bounds}",
        lambda value: _is_number(value, Integral) and at_least <= value <= at_most,
    )


def number(
    *,
    above: float = -math.inf,
    at_least: float = -math.inf,
    below: float = math.inf,
    at_most: float = math.inf,
) -> Rule:
    named = {"above": above, "of at least": at_least, "below": below, "at most": at_most}
    bounds = " and ".join(f"{words} {x:g}" for words, x in named.items() if math.isfinite(x))
    return Rule(
        f"a number {bounds}".strip(),
        lambda value: _is_number(value) and above < value < below and at_least <= value <= at_most,
    )


def one_of(*words: str) -> Rule:
    return Rule(
        ("one of " if len(words) > 1 else "") + ", ".join(map(repr, words)),
        lambda value: isinstance(value, str) and value in words,
    )


def list_of(rule: Rule, at_least: int = 1) -> Rule:
    return Rule(
        f"a list of {at_least} or more items, each {rule.allowed}",
        lambda value: (
            isinstance(value, list | tuple | np.ndarray)
            and len(value) >= at_least
            and all(map(rule.accepts, value))
        ),
    )


def _estimator_type(value: Any) -> str | None:
    """Anything that fits and predicts is a classifier, unless it says that it is something else."""
    if isinstance(value, type) or not (hasattr(value, "fit") and hasattr(value, "predict")):
        return None
    try:
        kind = value.__sklearn_tags__().estimator_type
    except AttributeError:  # Not every library's estimators have tags.
        kind = getattr(value, "_estimator_type", None)
    return kind if kind in ("regressor", "clusterer") else "classifier"


NONE = Rule("None", lambda value: value is None)
FLAG = Rule("True or False", lambda value: isinstance(value, bool | np.bool_))
CLASSIFIER = Rule("a classifier", lambda value: _estimator_type(value) == "classifier")
REGRESSOR = Rule("a regressor", lambda value: _estimator_type(value) == "regressor")

# Options that mean the same on every estimator that has them.
SHARED_RULES = {
    "random_state": whole(0)
    | Rule("a NumPy RandomState", lambda value: isinstance(value, np.random.RandomState))
    | NONE,
    "n_jobs": Rule(
        "a number of threads (-1 for all cores)",
        lambda value: _is_number(value, Integral) and value != 0,
    )
    | NONE,
    "class_weight": one_of("balanced")
    | Rule(
        "a dict from classes to weights of at least 0",
        lambda value: (
            isinstance(value, Mapping) and all(map(number(at_least=0).accepts, value.values()))
        ),
    )
    | NONE,
}
