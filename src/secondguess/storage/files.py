"""``save`` and ``load``: a model as a file that holds no code."""

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path
from typing import IO, Any

from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from secondguess.core.estimators.members import has_old_rows, with_profile
from secondguess.core.estimators.profile import PROFILE, ProfileOption
from secondguess.core.estimators.versions import Lineage, Versioned, version_from
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import NONE
from secondguess.storage import archive
from secondguess.storage.archive import ARRAYS, FOREIGN, OBJECTS, LoadError
from secondguess.storage.foreign import dump_foreign, load_foreign, types_to_trust
from secondguess.storage.held_rows import tell_of_rows
from secondguess.storage.packing import pack
from secondguess.storage.soundness import try_on_sample_rows
from secondguess.storage.unpacking import unpack
from secondguess.table.estimator import fitted_parts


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
