"""What the tabular network does for any kind of target."""

from typing import ClassVar

import numpy as np

from secondguess.core.crossfit import CrossFittingModel
from secondguess.core.folds import Folds
from secondguess.learners.neural.tabular.fitting import FoldNetwork, Loss, fit_networks
from secondguess.learners.neural.tabular.stack import NetworkStack
from secondguess.runtime.arrays import Floats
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

    def _train(self, examples: Examples, folds: Folds, loss: Loss, negligible: float = 0) -> Floats:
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
