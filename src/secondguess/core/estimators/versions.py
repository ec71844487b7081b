"""Which model this is: its version, its parent, and when and on how many rows it was made."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any, ClassVar, Self

from sklearn.utils.validation import check_is_fitted

from secondguess.runtime.digests import digest_of
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.estimator import TableEstimator

_VERSION = re.compile(r"[0-9a-z]{12}")
_NO_PART_OF_A_VERSION = frozenset(
    {
        # What is kept of the training rows, some of which is worked out only on first use.
        *("profile_", "fingerprint_", "intervals_", "sample_keys_", "validation_"),
        *("first_profile_", "lineage_", "n_jobs", "_sklearn_version"),
    }
)


def version_from(digest: str) -> str:
    """With a letter first, or a reader of tables would take some, such as 123e45, for numbers."""
    return f"v{digest[:11]}"


@dataclass(frozen=True)
class Lineage:
    """``version`` holds for as long as the model's contents have this ``digest``.

    So it outlasts an upgrade of the model's fields, but no change that a user makes.
    """

    parent: str | None = None
    created_at: str | None = None  # As text, which skops stores without asking for trust.
    n_rows: int | None = None
    version: str | None = None
    digest: str | None = None

    def _is_sound(self) -> bool:
        """A version goes into logs, headers and metrics as it is."""
        versions = [x for x in (self.version, self.parent) if x is not None]
        return (
            all(map(_VERSION.fullmatch, versions))
            and (self.created_at is None or bool(datetime.fromisoformat(self.created_at)))
            and isinstance(self.n_rows, int | None)
        )


class Versioned(TableEstimator):
    """A version is worked out only when it is wanted, so no fit pays for it."""

    # Members and folds have none.
    lineage_: Lineage | None = None

    _upgrades: ClassVar = [Upgrade("lineage", add={"lineage_": None})]

    @property
    def version_(self) -> str:
        """A short identifier. It outlasts saving and copying, and changes with the model."""
        return self._version_for(self._digest())

    @property
    def parent_(self) -> str | None:
        """The version that it was made from, by ``correct`` or ``partial_fit``."""
        return self._lineage.parent

    @property
    def created_at_(self) -> datetime | None:
        """When it was fitted, in UTC. Files of 0.2.0 and before do not say."""
        written = self._lineage.created_at
        return datetime.fromisoformat(written) if written else None

    @property
    def n_training_rows_(self) -> int | None:
        """How many rows it was fitted on or, for a correction, corrected from."""
        return self._lineage.n_rows

    @property
    def _lineage(self) -> Lineage:
        check_is_fitted(self)
        return self.lineage_ or Lineage()

    def _version_facts(self) -> dict[str, Any]:
        """For JSON, and other formats' metadata."""
        return {
            "version": self.version_,
            "parent": self.parent_,
            "created at": self._lineage.created_at,
            "training rows": self.n_training_rows_,
        }

    def _contents(self) -> Any:
        """What the version is a digest of."""
        return self

    def _digest(self) -> str:
        check_is_fitted(self)
        return digest_of(self._contents(), _NO_PART_OF_A_VERSION)

    def _version_for(self, digest: str) -> str:
        known = self._lineage
        return known.version if known.version and known.digest == digest else version_from(digest)

    def _record_lineage(self, n_rows: int | None, parent: str | None = None) -> Self:
        """At the end of a user's fit."""
        now = datetime.now(UTC).isoformat(timespec="seconds")
        self.lineage_ = Lineage(parent, now, None if n_rows is None else int(n_rows))
        return self

    def _lineage_after(self, n_rows: int, is_first: bool) -> tuple[int | None, str | None]:
        """The arguments of ``_record_lineage``, taken before a step of ``partial_fit``."""
        parent, before = (None, 0) if is_first else (self.version_, self.n_training_rows_)
        return None if before is None else before + n_rows, parent

    def _fix_version(self, version: str | None = None) -> None:
        """Tie this version, or else the present one, to the model's contents as they now are."""
        digest = self._digest()
        version = version or self._version_for(digest)
        self.lineage_ = replace(self._lineage, version=version, digest=digest)

    def _settle(self) -> None:
        """Work out all that is put off, before the model is written out."""
        if self.lineage_:
            self._fix_version()

    def _restore_version(self) -> None:
        """After it is read back, when upgrades or another library may have changed its fields."""
        if self.lineage_ and self.lineage_.version:
            self._fix_version(self.lineage_.version)

    def __getstate__(self) -> Any:
        self._settle()
        return super().__getstate__()

    def __setstate__(self, state: Any) -> None:
        super().__setstate__(state)
        self._restore_version()
