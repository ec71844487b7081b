"""An old model with a pool of corrections, which is used only if held-out rows support it."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.estimators.monotone import MonotoneModel, keeping
from secondguess.core.estimators.profile import Profile, ProfileOption, row_hashes, take_fingerprint
from secondguess.core.estimators.text_scoring import plan_for_learner, score_texts
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.correction.changes import ChangeRule, least_saving
from secondguess.ensembles.correction.dates import DateLimits, date_limits
from secondguess.ensembles.correction.drift import Arrival, Drift, find_drift, recent_folds
from secondguess.ensembles.correction.evidence import Evidence, is_clearly_worse, step_length
from secondguess.ensembles.correction.links import SCORE_DECIMALS, Link
from secondguess.ensembles.correction.members import (
    EVERYTHING,
    RETRAIN,
    Member,
    candidate_members,
    fit_members,
    fit_on_everything,
    gain_from_tripling,
    prior_weights,
)
from secondguess.ensembles.correction.old_model import OldModel, known_to, upgraded_old_model
from secondguess.ensembles.correction.seen_rows import SeenRows
from secondguess.ensembles.correction.weighing import Weighing
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.parallel import Seed, single_threaded_blas, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraints
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, Step
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Embed

_QUICK_FOLDS = 3
# Every candidate pays for each class, so beyond this many they are tried more briefly.
MANY_CLASSES = 30


def _seen_in_old_file(fields: dict[str, Any]) -> SeenRows:
    """Only the last correction knew its rows. Those within it are taken to have had as many."""
    old, profile = fields["old"].model, fields.get("profile_")
    n_rows = profile.n_rows if profile else 0
    return SeenRows(n_rows, n_rows * (old._depth if isinstance(old, CorrectedModel) else 0))


class CorrectedModel(MonotoneModel):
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

    def _choose_link(self, examples: Examples, old: Floats, folds: Folds) -> Link:
        raise NotImplementedError

    def _retrained(self, examples: Examples, seed: int, is_light: bool) -> TableModel:
        """The candidate that learns from the rows alone. A light one hardly grows with them."""
        raise NotImplementedError

    def _savings(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """The loss that each change of prediction is expected to save; -inf where there is none."""
        raise NotImplementedError

    def _limited(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """With the old prediction wherever a change saves no more than ``least_saving_``."""
        raise NotImplementedError

    def _is_gain_real(self, evidence: Evidence) -> bool:
        raise NotImplementedError

    def _support(self, evidence: Evidence) -> tuple[float, float]:
        """The log likelihood ratio for the pool, and the old model's loss in nats a row."""
        raise NotImplementedError

    def _longest_steps(self, old: Floats, y: Targets) -> Floats:
        """However strong the evidence on the whole."""
        return np.ones(1)

    def _meet_old_model(self, examples: Examples) -> tuple[Targets, Floats]:
        """As ``_old_predictions``, for the rows to be learned from."""
        self.old_objective_ = self.objective
        return self._old_predictions(examples.table)

    def _softened(self, old: Floats) -> Floats:
        """The old outputs, as the pool and its members take them."""
        return old

    def _aimed(self, outputs: Floats, examples: Examples) -> Objective:
        """The objective, with any threshold that is to be chosen from these outputs."""
        return self.objective

    @property
    def _has_classes_alone(self) -> bool:
        return False

    @property
    def _follows_drift(self) -> bool:
        return self.shifts_ is not None or bool(np.isfinite(self.half_life_))

    @property
    def _depth(self) -> int:
        """How many corrections lie on the first model."""
        old = self.old.model
        return bool(self.members_) + (old._depth if isinstance(old, CorrectedModel) else 0)

    def _accept(self, examples: Examples) -> Examples:
        table = examples.table
        if table.schema.named:
            table = table.select(find_columns(list(self.columns), table.schema.names))
        return super()._accept(examples.with_table(table))

    def _fit(self, examples: Examples) -> None:
        self._fit_with_evidence(examples, Arrival())

    def _fit_with_evidence(
        self, examples: Examples, arrival: Arrival, earlier: Examples | None = None
    ) -> Evidence:
        """The old model was trained on the ``earlier`` rows, which have the same schema."""
        self._remember_examples(examples)
        examples = self._constrained(examples)
        predicted, old = self._meet_old_model(examples)
        self.old = self.old.undeclared(examples.table)
        # Only relative weights count, since sampling weights have any scale.
        examples = examples.with_weights(examples.weights / examples.weights.mean())
        examples = replace(examples, constraints=self._shown_constraints())
        self._fit_preparer([examples] if earlier is None else [earlier, examples])
        times = arrival.order if examples.times is None else examples.times
        features = self.preparer_._transform(self._features(examples.table))
        self.date_limits_, self.seen_ = date_limits(features, times), SeenRows(len(examples))
        self.rules_, self.exposure_unit_, self.first_profile_ = [], 1.0, None
        with single_threaded_blas():
            return self._fit_pool(examples, predicted, old, arrival, earlier)

    def _shown_constraints(self) -> Constraints | None:
        if self.constraints_ is None:
            return None
        names = [self.schema_[at].name for at in self._shown()]
        each = tuple(x for x in self.constraints_.each if x.column in names)
        return replace(self.constraints_, each=each)

    def _fit_preparer(self, parts: list[Examples]) -> None:
        table = Table(self.schema_, np.vstack([x.table.cells for x in parts]))
        y, weights = np.hstack([x.y for x in parts]), np.hstack([x.weights for x in parts])
        preparer = TablePreparer(ngrams=self.ngrams, embed=self.embed)
        holders = np.hstack([x.holders * len(parts) + at for at, x in enumerate(parts)])
        features = Examples(self._features(table), self.target_, y, weights, holders)
        self.preparer_ = plan_for_learner(keeping(preparer, self._shown_constraints()), features)

    def _score_texts(self, examples: Examples) -> Examples:
        """As the candidates learn from them, with each text's scores out of fold."""
        # The texts are read as they would be for a model that is trained afresh.
        like = Pool(effort="quick" if self.quick else "normal", n_jobs=self.n_jobs)
        features = examples.with_table(self._features(examples.table))
        return examples.with_table(
            self._within_dates(score_texts(self.preparer_, features, like)[1])
        )

    def _keep_old_model(self) -> Self:
        self.members_, self.weights_, self.least_saving_ = [], np.ones(1), np.inf
        self.objective_, self.rules_ = self.old_objective_, []
        self.shifts_, self.half_life_ = None, np.inf
        if self.preparer_.scores_:  # They are large, and may need an encoder.
            self.preparer_ = copy.copy(self.preparer_)
            self.preparer_.scores_ = {}
        return self

    def _lay_out(
        self, examples: Examples, old: Floats, arrival: Arrival, seed: int
    ) -> tuple[Examples, Folds, Drift]:
        """Choose the link. Give the candidates' rows, their folds, and how the rows drift."""
        n_folds = _QUICK_FOLDS if self.quick or examples.n_outputs > MANY_CLASSES else DEFAULT_FOLDS
        # Stratified folds would share any fluke in the classes' shares, and so confirm it.
        plain, is_timed = replace(examples, y=np.zeros_like(examples.y)), examples.times is not None
        times = examples.times if is_timed else arrival.order
        forward = None
        if times is not None:
            forward = recent_folds(replace(plain, times=times), n_folds, arrival, seed)
        folds = forward if is_timed and forward else inner_folds(plain, n_folds, seed)
        self.link_ = link = self._choose_link(examples, old, folds)
        stacked = examples.with_table(self._stacked(examples.table, old, link))
        if forward and forward.forward:
            timed = replace(stacked, times=times)
            drift = find_drift(link, timed, forward, arrival.horizon(len(examples)))
            if is_timed or drift.support > arrival.proof:
                return timed, forward, drift
        return stacked, folds, Drift.none(link, stacked)

    def _candidates(self, examples: Examples, seed: int, is_light: bool) -> list[Member]:
        retrained = None if self.quick else self._retrained(examples, seed, is_light)
        return candidate_members(self.link_, retrained, self.rectifier, seed, is_light)

    def _fit_pool(
        self,
        examples: Examples,
        predicted: Targets,
        old: Floats,
        arrival: Arrival,
        earlier: Examples | None,
    ) -> Evidence:
        fold_seed, third_seed, seed = spawn_seeds(self.random_state, 3)
        evenly, folds, drift = self._lay_out(self._score_texts(examples), old, arrival, fold_seed)
        link, recency, softened = self.link_, drift.weights(), self._softened(old)
        stacked, steadied = (
            x.with_weights(x.weights * recency) for x in (evenly, drift.steadied(evenly))
        )
        is_light = arrival.n_new is not None
        candidates = self._candidates(examples, seed, is_light)
        plain = [RETRAIN, EVERYTHING] if drift.support else []
        sets = [evenly if x.name in plain else steadied for x in candidates]
        self.members_, held_out = fit_members(candidates, sets, folds, self.n_jobs)
        if earlier is not None:
            earlier = earlier.with_table(self._for_members(earlier.table))
            model = self._retrained(examples, seed, is_light or self.quick)
            member, held_out[EVERYTHING] = fit_on_everything(model, earlier, evenly, folds)
            self.members_.append(member)
        names, tested, hedge = ["", *held_out], stacked.take(folds.tested), link.hedge(drift.doubt)
        weighing = whole = Weighing(
            link,
            np.stack([softened, *held_out.values()])[:, folds.tested],
            prior_weights(self.members_, self._has_classes_alone),
            np.array([name in plain for name in names]),
            tested,
            steadied.take(folds.tested),
            hedge * drift.held_out_forecasts(folds)[folds.tested],
            hedge,
        )
        if is_light and RETRAIN in names and whole.can_spare(at := names.index(RETRAIN)):
            weighing = whole.without(at)
            del self.members_[at - 1]
        mix, self.half_life_ = weighing.fit(), drift.half_life
        self.weights_, shifts = mix.weights, mix.share * hedge * drift.forecast()
        self.shifts_ = shifts if shifts.any() else None
        start, said, pooled = old[folds.tested], predicted[folds.tested], weighing.pooled(mix)

        # The weights and any threshold are learned too, so each fold is scored with the others'.
        if not (second := folds.second_stage()).tested.any():
            second = inner_folds(replace(tested, times=None), DEFAULT_FOLDS, fold_seed)
        of_folds = [weighing.pooled(weighing.fit(train)) for train, _ in second]
        rows = np.flatnonzero(folds.tested)[second.tested]
        scored = stacked.take(rows)

        def predictions(decided: Targets, outputs: Floats) -> Predictions:
            return Predictions(scored.y, decided, outputs, scored.weights, self.objective.positive)

        def out_of_fold() -> Predictions:
            new, outputs = np.zeros_like(said), np.zeros_like(start)
            for (train, test), of_others in zip(second, of_folds, strict=True):
                moved = link.moved(start, of_others, self.steps_)
                objective = self._aimed(moved[train], tested.take(train))
                outputs[test] = self._limited(moved[test], said[test], objective)
                new[test] = objective.decide(outputs[test])
            return predictions(new[second.tested], outputs[second.tested])

        self.steps_, self.least_saving_ = self._longest_steps(old, examples.y), -np.inf
        decide = self._aimed(pooled, tested).decide
        alone = {name: whole.alone(at)[second.tested] for at, name in enumerate(held_out, 1)}
        features = self._prepared_features(examples.table.take(rows))
        trial = Evidence(
            rows,
            scored.with_table(
                self.date_limits_.blanked(features) if self.date_limits_ else features
            ),
            predictions(predicted[rows], old[rows]),
            out_of_fold(),
            {name: predictions(decide(x), x) for name, x in alone.items()},
            partial(
                gain_from_tripling,
                link,
                candidates,
                softened,
                held_out,
                steadied,
                folds,
                third_seed,
            ),
            folds,
            recency,
        )
        # Rows that drift leave no doubt that the world has changed.
        step = 1.0 if drift.support else step_length(*self._support(trial), scored.weights)
        self.steps_ = self.steps_ * step
        mixed = link.moved(start, pooled, self.steps_)
        self.objective_ = self._aimed(mixed, tested)
        if self.max_changes is not None and self.max_changes < 1:
            saved = self._savings(mixed, said, self.objective_)
            of_rows = stacked.weights / self._sizes(examples.table)
            self.least_saving_ = least_saving(saved, of_rows[folds.tested], self.max_changes)
        evidence = replace(trial, after=out_of_fold())
        if self._is_gain_real(evidence) or (drift.support and not is_clearly_worse(link, evidence)):
            return evidence
        self._keep_old_model()
        return trial

    def _sizes(self, table: Table) -> Floats:
        """What each row's weight is multiplied by, as the pool learns."""
        return np.ones(len(table))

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
        self.old = self.old.without_rows(of_new)
        of_old, columns = self.old.by_column(self.old.model.schema_), list(self.schema_)
        for at, column in enumerate(columns):
            columns[at] = known_to(column, [x[at] for x in (of_old, of_new) if at in x])
        self.schema_ = replace(self.schema_, columns=tuple(columns))
        self.first_profile_ = self.first_profile_ if profile else None
        super()._keep_of_rows(profile)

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
        names = [f"old log-odds of {label!r}" for label in self.target_.values] or [
            "old prediction"
        ]
        scores = link.scores(self._softened(old))
        if self.exposure is not None:  # No tree may split between two roundings of one rate.
            scores = scores.round(SCORE_DECIMALS)
        return prepared.with_columns(list(map(Column, names)), scores)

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
        pooled = "predictions" if self._is_numeric else "log-odds"
        return f"The corrected model pools the {pooled} of: {', '.join(parts)}."

    def _describe(self) -> str:
        old = f"The old model: {self.old.model._name}."
        if not self.members_:
            return f"{old} Its predictions are kept as they are."
        rules = [
            f"  {rule.change_text(self.target_)} for {rule} "
            f"(fixes {rule.fixed:,}, breaks {rule.broken:,})"
            for rule in self.rules_
        ]
        heading = ["Where it overrules, roughly:"] * bool(rules)
        return "\n".join(
            [old, self._describe_pool(), *self._describe_constraints(), *heading, *rules]
        )
