"""The base class of every regressor of tables."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin, clone

from secondguess.core.estimators.class_weights import weighted_rows
from secondguess.core.estimators.profile import ProfileOption, SampleKeys, sampled_rows
from secondguess.core.model import REAL_ROWS, TableModel
from secondguess.core.scoring.losses import Loss
from secondguess.core.scoring.objective import Objective, RegressionObjective
from secondguess.core.scoring.regression_metrics import numeric_predictions, r2, rounded
from secondguess.core.scoring.tweedie import choose_power
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.core.splitting.folds import inner_folds
from secondguess.core.uncertainty.prediction_intervals import PredictionIntervals, fit_intervals
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import OptionError, without_notices
from secondguess.runtime.options import Rule, number
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_COVERAGE = Rule("a share between 0 and 1, such as 0.9", number(above=0, below=1).accepts)
_FOLDS, _ENOUGH_PREDICTIONS = 5, 1000


class TableRegressor(RegressorMixin, TableModel):
    """A model whose one output is its prediction.

    A subclass writes ``_fit``, ``_estimate`` and ``_describe``.
    """

    _is_numeric = True

    score = TableModel.score  # And not the mixin's.

    # A fit that held rows out leaves the intervals. Any other finds them when they are needed.
    intervals_: PredictionIntervals | None = None
    # Only in files of 0.2.0 and before, beside their real rows.
    sample_keys_: SampleKeys | None = None
    # Only where the option is "tweedie", with no power.
    tweedie_power_: float | None = None

    _upgrades: ClassVar = [Upgrade("tweedie", add={"tweedie_power_": None})]

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Floats:
        """Each row's low and high bound, of shape (rows, 2). They are wider where it errs more.

        They hold this share of the targets of new rows that are like those of training, with its
        groups and time. A model that held no rows out in fitting is cross-validated on up to 5,000
        of them, on first use or when it is saved.
        """
        _COVERAGE.check("coverage", coverage)
        table = self._encode(X)
        return self._bounds(self._intervals(), table, self._predict_encoded(table), coverage)

    def _estimate(self, table: Table) -> Floats:
        """A number for each row."""
        raise NotImplementedError

    def _outputs(self, table: Table) -> Floats:
        return self._estimate(table)[:, None]

    def _decide(self, outputs: Floats) -> Floats:
        return outputs[:, 0]

    def _rounded(self, predictions: Floats) -> Floats:
        if self.profile_ is None:
            return rounded(predictions)
        return rounded(predictions, float(self.profile_.y.std()))

    @property
    def _loss(self) -> Loss:
        """That of the ``loss`` option, where there is one."""
        loss = Loss.parse(getattr(self, "loss", "squared"))
        return replace(loss, tweedie_power=self.tweedie_power_) if loss.lacks_power else loss

    def _accept(self, examples: Examples) -> Examples:
        self._loss.check_target(examples.target.name, examples.y)
        return examples

    def _default_objective(self) -> Objective:
        return RegressionObjective(loss=self._loss)

    def _score_predictions(self, predicted: Floats, examples: Examples) -> float:
        return r2(numeric_predictions(examples.y, predicted, examples.weights))

    def _fit_and_predict(self, examples: Examples) -> Floats:
        """As ``_fit``, with any held-out predictions that come cheaply, and NaN for the rest."""
        self._fit(examples)
        return np.full(len(examples), np.nan)

    def _fit_for_user(self, examples: Examples) -> Self:
        weighed = weighted_rows(examples, None)
        if len(sampled_rows(weighed)) == len(weighed):
            return super()._fit_for_user(examples)
        # Fits on the profile's rows alone would err more than this one, and widen its intervals.
        self._remember_examples(learnable := self._learnable(examples))
        weighed = weighted_rows(learnable, None)
        with single_threaded_blas():
            predicted = self._fit_and_predict(weighed)
        if (rows := ~np.isnan(predicted)).sum() >= _ENOUGH_PREDICTIONS:
            self.intervals_ = self._fit_intervals(weighed.take(rows), predicted[rows])
        return self._remember_rows(examples)

    def _remember_examples(self, examples: Examples) -> None:
        super()._remember_examples(examples)
        self._forget_intervals()
        self.__dict__.pop("tweedie_power_", None)
        if self._loss.lacks_power:
            self.tweedie_power_ = choose_power(examples)

    def _forget_intervals(self) -> None:
        for name in ("intervals_", "sample_keys_"):
            self.__dict__.pop(name, None)
        if self in REAL_ROWS:
            REAL_ROWS[self] = REAL_ROWS[self]._replace(keys=None)

    def _remember_rows(self, examples: Examples, held_out: Floats | None = None) -> Self:
        super()._remember_rows(examples, held_out)
        if held_out is not None and (rows := (held_out[:, 0] != 0) & (examples.weights > 0)).any():
            self.intervals_ = self._fit_intervals(examples.take(rows), held_out[rows, 0])
        return self

    def _keep_of_rows(self, profile: ProfileOption) -> None:
        if not profile or (profile != "rows" and self.sample_keys_ is not None):
            self._settle_intervals()
            self.__dict__.pop("sample_keys_", None)
        super()._keep_of_rows(profile)

    def _settle(self) -> None:
        if self in REAL_ROWS:
            self._settle_intervals()
        super()._settle()

    def _settle_intervals(self) -> None:
        with suppress(ValueError), without_notices():  # A model that has none is still saved.
            self._intervals()

    def _fit_intervals(self, examples: Examples, predicted: Floats) -> PredictionIntervals:
        """From rows that did not shape their predictions."""
        with single_threaded_blas():
            return fit_intervals(examples.with_table(self._prepared(examples.table)), predicted)

    def _intervals(self) -> PredictionIntervals:
        if self.intervals_ is not None:
            return self.intervals_
        profile, keys, gap = REAL_ROWS.get(self) or (self.profile_, self.sample_keys_, 0.0)
        if profile is None or keys is None:
            raise OptionError(
                "Intervals need the errors of held-out rows, and this model keeps none. Make it "
                "with fit or train, or give predict a --reference: rows that it has not seen, with "
                f"their true values in {self.target_.name!r}."
            )
        sample = Examples(profile.sample, self.target_, profile.y, **vars(keys), gap=gap)
        predicted = self._held_out_predictions(sample)
        rows = ~np.isnan(predicted)
        self.intervals_ = self._fit_intervals(sample.take(rows), predicted[rows])
        return self.intervals_

    def _held_out_predictions(self, sample: Examples) -> Floats:
        """For the profile's rows, by a model that did not see them; NaN where there is none."""
        if sample.groups is None and sample.times is None:
            sample = with_copies_grouped(sample, self._preparer_for_copies())
        predicted = np.full(len(sample), np.nan)
        for train, test in inner_folds(sample, _FOLDS, 0):
            model = clone(self)._fit_encoded(sample.take(train if len(train) else test))
            predicted[test] = model._predict_encoded(sample.table.take(test))
        return predicted

    def _bounds(
        self, intervals: PredictionIntervals, table: Table, predicted: Floats, coverage: float
    ) -> Floats:
        """Split conformal bounds, widened to include the prediction unless that is a quantile."""
        if not len(table):
            return np.empty((0, 2))
        bounds = intervals.around(self._prepared(table), predicted, coverage)
        objective = self._objective
        if not (isinstance(objective, RegressionObjective) and objective.loss.level):
            bounds = np.column_stack(
                [np.fmin(bounds[:, 0], predicted), np.fmax(bounds[:, 1], predicted)]
            )
        return bounds
