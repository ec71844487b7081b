"""Telling the user when a model that leaves the process holds training rows."""

from collections.abc import Iterator
from dataclasses import is_dataclass
from typing import Any

from secondguess.core.estimators.members import member_name
from secondguess.runtime.errors import notice
from secondguess.table.estimator import TableEstimator
from secondguess.table.schema import Column

# Other libraries' modules whose estimators keep only summaries, or other estimators.
_KNOWN_TO_KEEP_NONE = (
    *("catboost.", "lightgbm.", "xgboost."),
    *(f"sklearn.{x}" for x in ["calibration", "compose", "frozen", "model_selection", "pipeline"]),
    *(
        f"sklearn.{x}"
        for x in ["ensemble", "linear_model", "naive_bayes", "neural_network", "tree"]
    ),
    *("sklearn.impute._base", "sklearn.preprocessing"),
)


def row_holders(part: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """The fitted estimators in a model that hold rows, and other libraries' that may."""
    seen = set() if seen is None else seen
    if id(part) in seen or isinstance(part, Column | type):
        return
    seen.add(id(part))
    if hasattr(part, "fit") or is_dataclass(part):
        attributes = getattr(part, "__dict__", {})
        if hasattr(part, "fit") and any(x.endswith("_") for x in attributes) and _may_hold(part):
            yield part
        part = attributes
    if isinstance(part, dict | list | tuple):
        for inner in part.values() if isinstance(part, dict) else part:
            yield from row_holders(inner, seen)


def _may_hold(estimator: Any) -> bool:
    module = type(estimator).__module__
    if isinstance(estimator, TableEstimator) or module.startswith("secondguess."):
        return getattr(estimator, "_holds_rows", False)
    return not module.startswith(_KNOWN_TO_KEEP_NONE)


def tell_of_rows(model: Any) -> None:
    """One notice, if any part holds rows or may."""
    holders = list(row_holders(model))
    ours = [x for x in holders if isinstance(x, TableEstimator)]
    if names := ", ".join(sorted({member_name(x) for x in ours or holders})):
        finding = (
            f"holds training rows, which are part of the model ({names})"
            if ours
            else f"may hold training rows, within another library's model ({names})"
        )
        notice(
            f"Warning: the file {finding}. Guard it as you would the table. "
            "To keep none, train auto anew, with its default members."
        )
