"""The tabular network, as a classifier and as a regressor."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_softmax

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.core.estimators.regressor import TableRegressor
from secondguess.core.splitting.crossfit import CrossFittingModel
from secondguess.core.splitting.folds import Folds
from secondguess.learners.neural.tabular.fitting import FoldLoss, fit_networks
from secondguess.learners.neural.tabular.network import FoldNetwork, NetworkStack
from secondguess.learners.target_scale import ScoreLoss, scale_for
from secondguess.runtime.arrays import Codes, Floats, Indices, softmax
from secondguess.runtime.derived import derived
from secondguess.runtime.options import whole
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class FoldNetworks(CrossFittingModel):
    """The folds that give the held-out outputs also choose the steps, and are the model.

    The scaling, embeddings and gains follow RealMLP (Holzmüller et al. 2024).
    """

    _rules: ClassVar = {"max_epochs": whole(1)}

    networks_: list[FoldNetwork]

    def __init__(
        self, *, max_epochs: int = 24, n_jobs: int | None = None, random_state: Seed = 0
    ) -> None:
        self.max_epochs = max_epochs
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _train(
        self, examples: Examples, folds: Folds, loss: FoldLoss, negligible: float = 0
    ) -> Floats:
        """Gives the held-out scores."""
        weights = examples.weights / examples.weights.mean()
        self.networks_, held_out, self.n_steps_ = fit_networks(
            examples.table,
            weights,
            loss,
            folds,
            max_epochs=self.max_epochs,
            negligible=negligible,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )
        return held_out

    @derived("networks_")
    def _stack(self) -> NetworkStack:
        # BLAS rounds a row differently in different batches, which single precision would show.
        return NetworkStack(self.networks_, np.float64)

    def _scores(self, table: Table) -> Floats:
        return self._stack.outputs(table)

    def _describe(self) -> str:
        return f"The mean of {len(self.networks_)} networks, of {self.n_steps_:,} steps each."


@dataclass(frozen=True, eq=False)
class LogLoss:
    """Of the outputs' softmax. Unlike the MLP's loss, it needs no compiling."""

    y: Codes
    weights: Floats
    n_classes: int

    def baseline(self, rows: Indices) -> Floats:
        totals = np.bincount(self.y[rows], self.weights[rows], self.n_classes)
        return np.log(totals / totals.sum() + 1e-4)

    def gradient(self, outputs: np.ndarray, rows: Indices) -> np.ndarray:
        # Anything smaller would lead to subnormal gradients.
        shares = np.exp(np.maximum(outputs - outputs.max(axis=1, keepdims=True), -30))
        shares /= shares.sum(axis=1, keepdims=True)
        shares[np.arange(len(rows)), self.y[rows]] -= 1
        shares *= (self.weights[rows, None] / len(rows)).astype(shares.dtype)
        return shares

    def total(self, outputs: Floats, rows: Indices) -> float:
        of_truth = log_softmax(outputs, axis=1)[np.arange(len(rows)), self.y[rows]]
        return -float(self.weights[rows] @ of_truth)


class TabularNetwork(FoldNetworks, TableClassifier):
    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        loss = LogLoss(examples.y, examples.weights / examples.weights.mean(), examples.n_classes)
        return softmax(self._train(examples, folds, loss)) * folds.tested[:, None]

    def _proba(self, table: Table) -> Floats:
        return softmax(self._scores(table))


# On a noisy target the loss creeps down for a long time, by shares smaller than this.
_NEGLIGIBLE = 1e-3


class TabularNetworkRegressor(FoldNetworks, TableRegressor):
    def __init__(
        self,
        *,
        loss: str | float = "squared",
        log_scale: bool = False,
        max_epochs: int = 24,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        super().__init__(max_epochs=max_epochs, n_jobs=n_jobs, random_state=random_state)
        self.loss = loss
        self.log_scale = log_scale

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.scale_ = scale_for(examples, self._loss, self.log_scale)
        loss = ScoreLoss.of(examples, self._loss, self.scale_)
        scores = self._train(examples, folds, loss, _NEGLIGIBLE)
        return self.scale_.predictions(scores) * folds.tested[:, None]

    def _estimate(self, table: Table) -> Floats:
        return self.scale_.predictions(self._scores(table)[:, 0])
