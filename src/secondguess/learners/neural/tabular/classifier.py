"""The tabular network as a classifier."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import log_softmax, softmax

from secondguess.core.crossfit import CrossFittingClassifier
from secondguess.core.folds import Folds
from secondguess.learners.neural.tabular.fitting import FoldNetwork, fit_networks
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.options import whole
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table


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


class TabularNetwork(CrossFittingClassifier):
    """The folds that give the held-out probabilities also choose the steps, and are the model.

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

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        weights = examples.weights / examples.weights.mean()
        self.networks_, held_out, self.n_steps_ = fit_networks(
            examples.table,
            weights,
            LogLoss(examples.y, weights, examples.n_classes),
            folds,
            max_epochs=self.max_epochs,
            n_jobs=self.n_jobs,
            random_state=self.random_state,
        )
        return softmax(held_out, axis=1) * folds.tested[:, None]

    def _proba(self, table: Table) -> Floats:
        return softmax(np.mean([x.outputs(table) for x in self.networks_], axis=0), axis=1)

    def _describe(self) -> str:
        return f"The mean of {len(self.networks_)} networks, of {self.n_steps_:,} steps each."
