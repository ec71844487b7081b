"""A model's signature: what it takes, and how that is spelled. Every door reads rows by it."""

from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Any, ClassVar, Self

from secondguess.io.feature_plan import FeaturePlan
from secondguess.io.settings import Conventions
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.schema import Column, Schema
from secondguess.table.split_keys import is_among


@dataclass(frozen=True)
class Signature:
    """``schema`` has the columns that new rows must have. ``left_out`` are those that the user
    dropped, which a model made from this one leaves out too. ``reason_groups`` pairs a reason's
    words with its columns, and ``not_reasons`` are never given as one.

    A ``verbatim`` signature is that of another library's model, which gets a frame's text as the
    user gave it. ``related`` says which of the columns are worked out from other tables, and how.
    """

    schema: Schema = field(default_factory=lambda: Schema(()))
    conventions: Conventions = field(default_factory=Conventions)
    target: Column | None = None
    left_out: tuple[str, ...] = ()
    weight_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    verbatim: bool = False
    gap: str | None = None
    exposure_column: str | None = None
    reason_groups: tuple[tuple[str, tuple[str, ...]], ...] = ()
    not_reasons: tuple[str, ...] = ()
    related: FeaturePlan | None = None

    _upgrades: ClassVar = [
        Upgrade("gap", add={"gap": None}),
        Upgrade("exposure", add={"exposure_column": None}),
        Upgrade("reasons", add={"reason_groups": (), "not_reasons": ()}),
        Upgrade("related", add={"related": None}),
    ]

    def _is_sound(self) -> bool:
        return self.related is None or type(self.related) is FeaturePlan

    def with_columns(self, schema: Schema, target: Column | None) -> Self:
        """Classes that are dates match a new file's only if those are read as dates too."""
        if target and target.values and all(isinstance(x, datetime) for x in target.values):
            target = replace(target, kind="date")
        return replace(self, schema=schema, target=target)

    def for_predicting(self) -> Self:
        """Without what only scoring reads, so that a placeholder in such a column is no fault."""
        target = self.target and Column(self.target.name, "nominal")
        return replace(self, target=target, weight_column=None, time_column=None)

    def gap_for(self, time: Any, gap: Any) -> Any:
        """The given gap, or else that of training, if the rows go by the same time column."""
        return self.gap if gap is None and is_among(time, [self.time_column]) else gap

    def extended(self, names: list[str], found: Conventions) -> Self:
        """With the spelling that was ``found`` for these further columns."""
        trained, changes = self.conventions, dict[str, Any]()
        for name in (x.name for x in fields(Conventions) if x.metadata.get("by_column")):
            own, new = getattr(trained, name), getattr(found, name)
            if isinstance(own, dict):
                changes[name] = own | {x: new[x] for x in names if x in new}
            else:
                changes[name] = (*own, *(x for x in names if x in new and x not in own))
        if trained.names:
            changes["names"] = tuple(dict.fromkeys([*trained.names, *names]))
        changes["century_start"] = trained.century_start or found.century_start
        return replace(self, conventions=replace(trained, **changes))
