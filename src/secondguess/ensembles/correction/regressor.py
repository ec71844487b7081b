"""A corrected regressor."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.estimators.exposure import LEAST_EXPOSURE, as_rates, check_exposures
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import COUNT_FLOOR, USUAL_POWER, Loss
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.ensembles.correction.candidates import AdditiveCorrection, Recalibration
from secondguess.ensembles.correction.drift import Arrival
from secondguess.ensembles.correction.evidence import Evidence, is_loss_lower, log_likelihood_ratio
from secondguess.ensembles.correction.links import Link, log_mean_loss, number_links
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.runtime.arrays import Floats, Targets
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_LIGHT = ["boosting", "network", "ridge"]


class CorrectedRegressor(CorrectedModel, TableRegressor):
    """An old regressor and its corrections, which add to its predictions or multiply them.

    With an ``exposure``, it corrects the rate for ``exposure_unit_``, and multiplies that.
    """

    @property
    def _loss(self) -> Loss:
        return loss_of(self.objective)

    @property
    def _exposure_column(self) -> str | None:
        own = None if self.exposure is None else self.schema_[self.exposure].name
        return own or super()._exposure_column

    def _encode(self, X: Any) -> Table:
        table = super()._encode(X)
        if self.exposure is not None:
            check_exposures(self.schema_[self.exposure].name, table.cells[:, self.exposure])
        return table

    def _exposures(self, table: Table) -> Floats:
        exposures = table.cells[:, self.exposure] / self.exposure_unit_
        return np.where(exposures >= 0, exposures, np.nan)

    def _sizes(self, table: Table) -> Floats:
        if self.exposure is None:
            return super()._sizes(table)
        return np.maximum(self._exposures(table), LEAST_EXPOSURE)

    def _fit_pool(
        self,
        examples: Examples,
        predicted: Targets,
        old: Floats,
        arrival: Arrival,
        earlier: Examples | None,
    ) -> Evidence:
        if self.exposure is None:
            return super()._fit_pool(examples, predicted, old, arrival, earlier)
        self.exposure_unit_ = float(examples.table.cells[:, self.exposure].mean())
        sizes = self._sizes(examples.table)
        rates = old / sizes[:, None]
        earlier = None if earlier is None else as_rates(earlier, self._sizes(earlier.table))
        found = super()._fit_pool(as_rates(examples, sizes), rates[:, 0], rates, arrival, earlier)
        y, sizes = examples.y[found.rows], sizes[found.rows]
        scored = replace(found.examples, y=y, weights=found.examples.weights / sizes)

        def totals(of_rates: Predictions) -> Predictions:
            numbers = of_rates.predicted * sizes
            return Predictions(y, numbers, numbers[:, None], scored.weights)

        return replace(
            found,
            examples=scored,
            before=totals(found.before),
            after=totals(found.after),
            alternatives={name: totals(x) for name, x in found.alternatives.items()},
        )

    def _corrected(self, table: Table, predicted: Targets, outputs: Floats) -> Floats:
        if self.exposure is None or not self.members_:
            return super()._corrected(table, predicted, outputs)
        rates = outputs / self._sizes(table)[:, None]
        new = super()._corrected(table, rates[:, 0], rates)
        return np.where(new == rates, outputs, new * self._exposures(table)[:, None])

    def _old_predictions(self, table: Table) -> tuple[Floats, Floats]:
        _, outputs = self.old.predict(table, self.target_)
        assert outputs is not None
        return outputs[:, 0], outputs

    def _choose_link(self, examples: Examples, old: Floats, folds: Folds) -> Link:
        def held_out_loss(link: Link) -> float:
            stacked = examples.with_table(self._stacked(examples.table, old, link))
            trial = Recalibration(link) if self.quick else AdditiveCorrection(link)
            _, held_out = fit_with_held_out(trial, stacked, folds)
            return link.mean_loss(held_out, stacked, folds.tested)

        links = number_links(self._loss, old, examples)
        return min(links, key=held_out_loss) if len(links) > 1 else links[0]

    def _retrained(self, examples: Examples, seed: int, is_light: bool) -> TableModel:
        loss = self._loss.like(Loss("tweedie", tweedie_power=USUAL_POWER))
        light: dict[str, Any] = {"effort": "quick", "members": _LIGHT} if is_light else {}
        return AutoRegressor(loss=loss.option, n_jobs=self.n_jobs, random_state=seed, **light)

    def _savings(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """As if the new predictions were the truth."""
        new = outputs[:, 0]
        truth = new if self._loss.power is None else np.maximum(new, COUNT_FLOOR)
        return np.where(new == old, -np.inf, self._loss.of_rows(truth, old * 1.0))

    def _limited(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        if self._loss.power is not None:  # The old model may count below zero.
            outputs = outputs.clip(0)
        if self.least_saving_ == -np.inf:
            return outputs
        is_changed = self._savings(outputs, old, objective) > self.least_saving_
        return np.where(is_changed, outputs[:, 0], old)[:, None]

    def _is_gain_real(self, evidence: Evidence) -> bool:
        return is_loss_lower(evidence, self.objective)

    def _support(self, evidence: Evidence) -> tuple[float, float]:
        rows = evidence.examples
        old, new = map(self.objective.row_costs, (evidence.before, evidence.after))
        before, after = (log_mean_loss(self._loss, x, rows.weights) for x in (old, new))
        # A nat a row more would multiply the typical error by e.
        return log_likelihood_ratio(old - new, rows, before - after), 1.0

    def _is_sound(self) -> bool:
        is_column = self.exposure is None or 0 <= self.exposure < len(self.schema_)
        return is_column and self.exposure_unit_ > 0
