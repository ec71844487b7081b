"""Telling the user when a model that leaves the process holds training rows."""

import hashlib
import json
import os
from collections.abc import Collection, Iterator
from dataclasses import is_dataclass
from pathlib import Path
from typing import IO, Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.members import (
    fitted_parts,
    has_old_rows,
    member_name,
    with_profile,
)
from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.estimators.versions import Lineage, Versioned, version_from
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import NONE
from secondguess.storage import archive
from secondguess.storage.archive import ARRAYS, FOREIGN, OBJECTS, LoadError
from secondguess.storage.foreign import dump_foreign, load_foreign, types_to_trust
from secondguess.storage.packing import pack, try_on_sample_rows
from secondguess.storage.unpacking import unpack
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


def save(model: Any, path: str | os.PathLike[str], *, profile: ProfileOption | None = None) -> None:
    """Write a fitted model as plain data. If writing fails, an earlier file is left whole.

    Parameters
    ----------
    model : estimator
        One of ours, or a ``Pipeline``. Other libraries' estimators within it go through skops.
    path : str or path
        By convention it ends in ``.sg``.
    profile : bool or "rows", optional
        As for ``train``: summaries of the training rows, nothing, or real rows. By default, what
        the model was made with; but summaries take the place of the rows of an old file.
    """
    if isinstance(model, type) or not hasattr(model, "fit"):
        raise OptionError(f"save takes a fitted model and then a path, not {model!r:.80} first.")
    check_is_fitted(model)
    (PROFILE | NONE).check("profile", profile)
    if profile is None and has_old_rows(model):
        notice("Saved summaries in place of the model's training rows. profile='rows' keeps those.")
        profile = True
    if (versioned := _outermost(model)) is not None and not versioned.lineage_:
        versioned._fix_version()
    packed = pack(model if profile is None else with_profile(model, profile))
    parts: dict[str, list[Any]] = {
        OBJECTS: [json.dumps(packed.objects, separators=(",", ":")).encode()],
        ARRAYS: packed.chunks,
    }
    if packed.foreign:
        parts[FOREIGN] = [dump_foreign(packed.foreign)]
    with replacing(path) as file:
        archive.write_archive(file, parts)
    tell_of_rows(model)


def load(path: str | os.PathLike[str], *, trusted: Collection[str] = ()) -> Any:
    """Read a model that ``save`` wrote. No code from the file is run.

    Parameters
    ----------
    path : str or path
    trusted : list of str
        Full names of types from other libraries that may be built, beyond those that skops
        trusts. If any are needed, the error lists them.
    """
    if isinstance(trusted, str) or not isinstance(trusted, Collection):
        raise OptionError(f"trusted must be a list of the full names of types, not {trusted!r}.")
    try:
        with Path(path).expanduser().open("rb") as file:
            return _read_model(file, trusted)
    except OSError as error:
        raise DataError(f"Cannot read the model file {path}: {error.strerror}.") from None
    except LoadError as error:
        raise DataError(f"{path} {error}") from error.__cause__


def needed_trust(path: Path) -> list[str]:
    """What ``load`` needs as ``trusted``, for a file that has just been saved."""
    with path.open("rb") as file:
        parts = archive.read_archive(file)
    return types_to_trust(parts[FOREIGN].tobytes()) if FOREIGN in parts else []


def _outermost(model: Any) -> Versioned | None:
    """The model itself, or the one of ours within a pipeline or a search."""
    parts = fitted_parts(model, BaseEstimator)
    return next((x for x in parts if isinstance(x, Versioned) and hasattr(x, "schema_")), None)


def _give_version_of_file(model: Versioned, parts: dict[str, Any]) -> None:
    """A file of 0.2.0 or before names none. Its bytes do, since no later upgrade changes them."""
    digest = hashlib.sha256()
    for name in sorted(parts):
        digest.update(parts[name])
    profile = getattr(model, "profile_", None)
    model.lineage_ = Lineage(n_rows=profile and profile.n_rows)
    model._fix_version(version_from(digest.hexdigest()))


def _read_model(file: IO[bytes], trusted: Collection[str]) -> Any:
    try:
        parts = archive.read_archive(file)
        foreign = load_foreign(parts[FOREIGN].tobytes(), trusted) if FOREIGN in parts else []
        model = unpack(json.loads(parts[OBJECTS].tobytes()), parts[ARRAYS], foreign)
        check_is_fitted(model)
        if (versioned := _outermost(model)) is not None and not versioned.lineage_:
            _give_version_of_file(versioned, parts)
        if not foreign:  # Other libraries may refuse made-up rows.
            try_on_sample_rows(model)
    except LoadError:
        raise
    except MemoryError:
        raise LoadError("needs more memory than is free.") from None
    except Exception as error:  # Damage surfaces in zipfile, zlib, json and NumPy, in many forms.
        raise LoadError(
            f"is damaged or has been altered ({repr(str(error))[1:-1].rstrip('.'):.120}). "
            "Copy it again, or train the model again."
        ) from error
    return model
