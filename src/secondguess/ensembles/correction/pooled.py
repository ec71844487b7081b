"""An old model with a pool of corrections: what it holds, and how it predicts."""

import copy
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.estimators.monotone import MonotoneModel
from secondguess.core.estimators.profile import (
    Fingerprint,
    Hashes,
    Profile,
    ProfileOption,
    row_hashes,
    take_fingerprint,
)
from secondguess.core.scoring.objective import Objective
from secondguess.ensembles.correction.changes import ChangeRule
from secondguess.ensembles.correction.dates import DateLimits
from secondguess.ensembles.correction.links import SCORE_DECIMALS, Link
from secondguess.ensembles.correction.members import Member
from secondguess.ensembles.correction.old_files import upgraded_old_model
from secondguess.ensembles.correction.old_model import OldModel, known_to
from secondguess.ensembles.correction.seen_rows import SeenRows
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.parallel import Seed
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, Step
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Embed


def _seen_in_old_file(fields: dict[str, Any]) -> SeenRows:
    """Only the last correction knew its rows. Those within it are taken to have had as many."""
    old, profile = fields["old"].model, fields.get("profile_")
    n_rows = profile.n_rows if profile else 0
    return SeenRows(n_rows, n_rows * (old._depth if isinstance(old, PooledModel) else 0))


class PooledModel(MonotoneModel):
    """Pools the old model, adjustments of it, and a model of the new rows alone.

    It obeys the constraints of its examples, wherever the old model does.

    Parameters
    ----------
    old : OldModel
    objective : Objective
    columns : tuple of str
    target : Column
        The columns and classes, in the order in which the other options count them.
    own_predictions : bool
        Whether the old model's own predictions stand, where it has probabilities too. If not, they
        are what the objective makes of those.
    hidden : tuple of int
        The columns that only the old model may use.
    exposure : int, optional
        The hidden column that a regressor's predictions scale with.
    max_changes : float, optional
        The largest share of predictions that may change.
    rectifier : classifier, optional
        One more candidate, which learns the true class's rank.
    quick : bool
        Only recalibrate and grow a few trees, on fewer folds.
    ngrams, embed
        As for ``TablePreparer``.

    Attributes
    ----------
    members_, weights_
        The first weight is the old model's. There are no members if it was kept as it is.
    steps_
        For each output, the share of the way from the old model to the pool that it goes. It grows
        with the evidence for the pool, and is less for a class that was seldom predicted.
    shifts_
        What is added to the pool's scores, where the level was found to drift.
    half_life_
        The number of later rows that halved a row's weight. Infinite if all counted alike.
    seen_
        With the fingerprint, it tells which rows this correction was given.
    first_profile_
        Some of the first model's synthetic rows, if they show seasons that the labels may lack.
    rules_
        Where it changes predictions, if a workflow has searched for that.
    """

    _keeps_unseen_values = _reads_every_value = True
    _rules: ClassVar = {
        "max_changes": options.number(at_least=0, at_most=1) | options.NONE,
        "rectifier": options.CLASSIFIER | options.NONE,
    }

    _upgrades: ClassVar = [
        Upgrade(
            "one_old_model",
            rename={"old": "earlier", "own_answers": "own_predictions"},
            add={"old": upgraded_old_model},
            remove=["earlier"],
        ),
        Upgrade("steps", add={"steps_": lambda _: np.ones(1)}),
        Upgrade(
            "drift",
            add={
                "shifts_": lambda _: None,
                "half_life_": lambda _: np.inf,
                "date_limits_": lambda _: None,
                "seen_": _seen_in_old_file,
            },
        ),
        Upgrade("rates", add={"exposure": None, "exposure_unit_": lambda _: 1.0}),
        Upgrade("text", add={"ngrams": "all", "embed": None}),
        Upgrade("seasons", add={"first_profile_": None}),
    ]

    preparer_: TablePreparer
    link_: Link
    steps_: Floats
    old_objective_: Objective
    members_: list[Member]
    rules_: list[ChangeRule]
    shifts_: Floats | None
    date_limits_: DateLimits | None
    first_profile_: Profile | None

    def __init__(
        self,
        old: OldModel,
        objective: Objective,
        columns: tuple[str, ...],
        target: Column,
        *,
        own_predictions: bool = True,
        hidden: tuple[int, ...] = (),
        exposure: int | None = None,
        max_changes: float | None = None,
        rectifier: Any = None,
        quick: bool = False,
        ngrams: str = "all",
        embed: Embed = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.old = old
        self.objective = objective
        self.columns = columns
        self.target = target
        self.own_predictions = own_predictions
        self.hidden = hidden
        self.exposure = exposure
        self.max_changes = max_changes
        self.rectifier = rectifier
        self.quick = quick
        self.ngrams = ngrams
        self.embed = embed
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _old_predictions(self, table: Table) -> tuple[Targets, Floats]:
        """The old model's predictions and outputs."""
        raise NotImplementedError

    def _limited(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """With the old prediction wherever a change saves no more than ``least_saving_``."""
        raise NotImplementedError

    def _softened(self, old: Floats) -> Floats:
        """The old outputs, as the pool and its members take them."""
        return old

    @property
    def _follows_drift(self) -> bool:
        return self.shifts_ is not None or bool(np.isfinite(self.half_life_))

    @property
    def _depth(self) -> int:
        """How many corrections lie on the first model."""
        old = self.old.model
        return bool(self.members_) + (old._depth if isinstance(old, PooledModel) else 0)

    def _keep_old_model(self) -> Self:
        self.members_, self.weights_, self.least_saving_ = [], np.ones(1), np.inf
        self.objective_, self.rules_ = self.old_objective_, []
        self.shifts_, self.half_life_ = None, np.inf
        if self.preparer_.scores_:  # They are large, and may need an encoder.
            self.preparer_ = copy.copy(self.preparer_)
            self.preparer_.scores_ = {}
        return self

    def _profile_steps(self) -> list[Step]:
        """Text is kept only as either model reads it."""
        of_old = self.old.by_column(self.old.model._column_steps())
        of_new = dict(zip(self._shown(), self.preparer_.steps_, strict=True))
        pairs = ((of_old.get(at, KEEP), of_new.get(at, KEEP)) for at in range(len(self.schema_)))
        return [next((x for x in two if x.is_used and not x.needs_values), KEEP) for two in pairs]

    def _keep_of_rows(self, profile: ProfileOption) -> None:
        """Only the values that either model tells apart. The rest pass through as unseen ones."""
        known = self.preparer_._known(self.preparer_.schema_)
        of_new = dict(zip(self._shown(), known, strict=True))
        self.old = self.old.without_rows(of_new, keeps_fingerprints=bool(profile))
        of_old, columns = self.old.by_column(self.old.model.schema_), list(self.schema_)
        for at, column in enumerate(columns):
            columns[at] = known_to(column, [x[at] for x in (of_old, of_new) if at in x])
        self.schema_ = replace(self.schema_, columns=tuple(columns))
        self.first_profile_ = self.first_profile_ if profile else None
        super()._keep_of_rows(profile)

    @property
    def _fingerprints(self) -> list[Fingerprint]:
        return [*super()._fingerprints, *self.old.model._fingerprints]

    def _row_hashes(self, table: Table) -> list[Hashes]:
        old = self.old.model
        of_old = old._row_hashes(self.old._own_table(table)) if old._fingerprints else []
        return [*super()._row_hashes(table), *of_old]

    def _mark_as_seen(self, table: Table, n_earlier: int) -> None:
        """After ``_keep_of_rows``, since a row's hash depends on the values that are known."""
        table = self._prepared(table)
        self.seen_ = SeenRows.of(row_hashes(table), n_earlier)
        self.fingerprint_ = self.fingerprint_ and take_fingerprint(table)

    def _shown(self) -> list[int]:
        return [at for at in range(len(self.schema_)) if at not in self.hidden]

    def _features(self, table: Table) -> Table:
        return table.select(self._shown())

    def _for_members(self, table: Table) -> Table:
        return self._within_dates(self.preparer_._for_learner(self._features(table), self.n_jobs))

    def _within_dates(self, learned: Table) -> Table:
        limits = self._limits_for(learned.schema)
        return limits.apply(learned) if limits else learned

    def _limits_for(self, learned: Schema) -> DateLimits | None:
        """The limits are of ``_prepared_features``, in which a text is other columns."""
        limits = self.date_limits_
        if limits is None or not self.preparer_.scores_:
            return limits
        return limits.among(self.preparer_.output_schema_.names, learned.names)

    def _prepared_features(self, table: Table) -> Table:
        """For rules, which name a text's words where the members have its scores."""
        prepared = self.preparer_._transform(self._features(table))
        return self.date_limits_.apply(prepared) if self.date_limits_ else prepared

    def _stacked(self, prepared: Table, old: Floats, link: Link) -> Table:
        """The prepared columns, and then the old model's scores."""
        names = [f"old log-odds of {label!r}" for label in self.target_.values]
        scores = link.scores(self._softened(old))
        if self.exposure is not None:  # No tree may split between two roundings of one rate.
            scores = scores.round(SCORE_DECIMALS)
        return prepared.with_columns(list(map(Column, names or ["old prediction"])), scores)

    def _outputs(self, table: Table) -> Floats:
        return self._corrected(table, *self._old_predictions(table))

    def _corrected(self, table: Table, predicted: Targets, outputs: Floats) -> Floats:
        """From the old model's predictions and outputs."""
        if self.members_:
            stacked = self._stacked(self._for_members(table), outputs, self.link_)
            n_outputs = outputs.shape[1]
            each = [x.model._outputs_encoded(x.table(stacked, n_outputs)) for x in self.members_]
            pooled = self.link_.pooled(self.weights_, np.stack([self._softened(outputs), *each]))
            if self.shifts_ is not None:
                pooled = self.link_.shifted(pooled, self.shifts_)
            outputs = self.link_.moved(outputs, pooled, self.steps_)
        return self._limited(outputs, predicted, self._objective)

    def _uncorrected(self) -> Self:
        """The old model alone, on the same columns."""
        return copy.copy(self)._keep_old_model()

    def _describe_pool(self) -> str:
        names = ["the old model", *(member.name for member in self.members_)]
        shares = self.weights_ / (self.weights_.sum() or 1)
        weighed = sorted(zip(shares, names, strict=True), reverse=True)
        parts = [f"{name} {share:.0%}" for share, name in weighed if share > 0.005]
        return f"The corrected model is a pool of: {', '.join(parts)}."

    def _describe(self) -> str:
        old = f"The old model: {self.old.model._name}."
        if not self.members_:
            return f"{old} Its predictions are kept as they are."
        verb = "changes the predictions most" if self._is_numeric else "overrules"
        heading = [f"Where it {verb}, roughly:"] * bool(self.rules_)
        rules = [f"  {rule.describe(self.target_)}" for rule in self.rules_]
        return "\n".join(
            [old, self._describe_pool(), *self._describe_constraints(), *heading, *rules]
        )
