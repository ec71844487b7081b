"""The SVM of ``auto``: it works on similarities to synthetic centres, and keeps no training row."""

from dataclasses import replace

import numpy as np
from scipy import linalg

from secondguess.core.splitting.crossfit import CrossFittingClassifier
from secondguess.core.splitting.folds import Folds
from secondguess.learners.centres import draw_centres
from secondguess.learners.coordinates import MAX_DEVIATIONS
from secondguess.learners.svm.machines import (
    MAX_VALUES,
    USUAL_SLOPE,
    Kernel,
    Machines,
    Solver,
    class_scores,
    usual_gamma,
)
from secondguess.runtime.arrays import Floats, softmax
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.design import fit_design
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_MAX_CENTRES = 300


class CentredSVM(CrossFittingClassifier):
    """Linear machines on Nyström's features, whose products approximate an RBF kernel."""

    def __init__(
        self, *, C: float = 10.0, gamma_factor: float = 1.0, random_state: Seed = 0
    ) -> None:
        self.C = C
        self.gamma_factor = gamma_factor
        self.random_state = random_state

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        self.design_ = fit_design(examples.table, examples.weights, max_values=MAX_VALUES)
        matrix = self.design_.dense(examples.table)
        self.kernel_ = Kernel("rbf", self.gamma_factor * usual_gamma(matrix, examples.weights))
        # Clipped, so that no outlier draws its cluster's centres after it.
        self.centres_ = centres = draw_centres(
            matrix.clip(-MAX_DEVIATIONS, MAX_DEVIATIONS),
            matrix[:, :0],
            min(len(matrix), _MAX_CENTRES),
            random_generator(self.random_state),
        )
        among = self.kernel_.between(centres, centres) + 1e-6 * np.eye(len(centres))
        whitening = linalg.lapack.dtrtri(linalg.cholesky(among))[0]
        features = self.kernel_.between(matrix, centres) @ whitening
        solver = Solver(features, examples.y, self.C * examples.weights, Kernel("linear"), 1e-3)

        held_out = np.zeros((len(examples), examples.n_classes))
        for train, test in folds:
            machines = solver.fit(train if len(train) else test)
            held_out[test] = self._probabilities(machines, features[test])
        machines = solver.fit(folds.final_rows())
        self.machines_ = replace(machines, vectors=machines.vectors @ whitening.T)
        return held_out

    def _proba(self, table: Table) -> Floats:
        matrices = (self.design_.dense(table.take(x)) for x in self.machines_.batches(len(table)))
        similarities = (self.kernel_.between(matrix, self.centres_) for matrix in matrices)
        return np.vstack([self._probabilities(self.machines_, x) for x in similarities])

    def _probabilities(self, machines: Machines, features: Floats) -> Floats:
        result = np.zeros((len(features), len(self.target_.values)))
        for rows in machines.batches(len(features)):
            scores = class_scores(machines, features[rows])
            result[rows, machines.present] = softmax(USUAL_SLOPE * scores)
        return result

    def _describe(self) -> str:
        return f"An SVM with an RBF kernel, around {len(self.centres_):,} synthetic centres."
