"""A corrected regressor."""

import numpy as np

from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective, loss_of
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.regressor import AutoRegressor
from secondguess.ensembles.correction.candidates import AdditiveCorrection, Recalibration
from secondguess.ensembles.correction.evidence import Evidence, is_loss_lower, log_likelihood_ratio
from secondguess.ensembles.correction.links import Link, log_mean_loss, number_links
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.runtime.arrays import Floats, Targets
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_LIGHT = ["boosting", "network"]


class CorrectedRegressor(CorrectedModel, TableRegressor):
    """An old regressor and its corrections, which add to its predictions or multiply them."""

    @property
    def _loss(self) -> Loss:
        return loss_of(self.objective)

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
        model = AutoRegressor(loss=self._loss.option, n_jobs=self.n_jobs, random_state=seed)
        return model.set_params(effort="quick", members=_LIGHT) if is_light else model

    def _savings(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        """As if the new predictions were the truth."""
        new = outputs[:, 0]
        return np.where(new == old, -np.inf, self._loss.of_rows(new, old * 1.0))

    def _limited(self, outputs: Floats, old: Targets, objective: Objective) -> Floats:
        if self._loss.name == "poisson":  # The old model may count below zero.
            outputs = outputs.clip(0)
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
