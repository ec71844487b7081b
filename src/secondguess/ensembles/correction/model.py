"""Learning a pool of corrections, which is used only if held-out rows support it."""

from dataclasses import replace
from functools import partial

import numpy as np

from secondguess.core.estimators.monotone import keeping
from secondguess.core.estimators.text_scoring import plan_for_learner, score_texts
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.correction.changes import least_saving
from secondguess.ensembles.correction.dates import date_limits
from secondguess.ensembles.correction.drift import Arrival, Drift, find_drift, recent_folds
from secondguess.ensembles.correction.evidence import Evidence, is_clearly_worse, step_length
from secondguess.ensembles.correction.links import Link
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
from secondguess.ensembles.correction.pooled import PooledModel
from secondguess.ensembles.correction.seen_rows import SeenRows
from secondguess.ensembles.correction.weighing import Weighing
from secondguess.runtime.arrays import Floats, Targets
from secondguess.runtime.parallel import single_threaded_blas, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraints
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import find_columns
from secondguess.table.table import Table

_QUICK_FOLDS = 3
# Every candidate pays for each class, so beyond this many they are tried more briefly.
MANY_CLASSES = 30


class CorrectedModel(PooledModel):
    """Fits the candidates, weighs them on held-out rows, and keeps the old model if none gains."""

    def _choose_link(self, examples: Examples, old: Floats, folds: Folds) -> Link:
        raise NotImplementedError

    def _retrained(self, examples: Examples, seed: int, is_light: bool) -> TableModel:
        """The candidate that learns from the rows alone. A light one hardly grows with them."""
        raise NotImplementedError

    def _savings(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """The loss that each change of prediction is expected to save; -inf where there is none."""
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

    def _aimed(self, outputs: Floats, examples: Examples) -> Objective:
        """The objective, with any threshold that is to be chosen from these outputs."""
        return self.objective

    @property
    def _has_classes_alone(self) -> bool:
        return False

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
        # Earlier rows come without their groups, so they may all be one person's.
        groups, n_earlier = parts[-1].groups, len(y) - len(parts[-1])
        holders = None if groups is None else np.pad(groups, (n_earlier, 0))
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
