"""The support vector classifier, and the form of it that ``auto`` pools, which keeps no rows."""

from dataclasses import replace
from typing import ClassVar

import numpy as np
from scipy import linalg

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.splitting.crossfit import CrossFittingClassifier
from secondguess.core.splitting.folds import Folds, inner_folds
from secondguess.learners.coordinates import MAX_DEVIATIONS, draw_centres
from secondguess.learners.descriptions import shortened, strongest_terms
from secondguess.learners.svm.machines import (
    MAX_VALUES,
    USUAL_SLOPE,
    Calibration,
    Kernel,
    Machines,
    Solver,
    calibrate,
    class_scores,
    usual_gamma,
    vote_shares,
)
from secondguess.runtime.arrays import Floats, softmax
from secondguess.runtime.errors import counted
from secondguess.runtime.options import Rule, number, one_of, whole
from secondguess.runtime.parallel import Seed, random_generator
from secondguess.table.design import Scale, fit_design
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_CALIBRATION_FOLDS = 5


class SVMClassifier(TableClassifier):
    """A support vector machine for each pair of classes.

    Numbers are scaled and categorical columns are one-hot coded.

    Parameters
    ----------
    kernel : {"rbf", "linear", "poly"}
        The similarity of two rows: exp(-gamma·|x - z|²), x·z, or (gamma·x·z + coef0)^degree.
    C : float
        The cost of a row on the wrong side of its margin, times the row's weight.
    gamma : "scale" or float
        "scale" is one over the summed variance of the coded columns.
    gamma_factor : float
        Multiplies ``gamma``, so that narrower and wider kernels can be tried on any table.
    degree : int
        For the polynomial kernel.
    coef0 : float
        For the polynomial kernel.
    scale : {"standard", "range", "robust"}
        Numbers are scaled by their deviation, their range or their interquartile range.
    missing : {"value", "fill"}
        Missing values get a term of their own, or become the mean or the commonest value.
    probabilities : {"calibrated", "margins", "votes"}
        Calibrated by an inner cross-validation; a fixed smooth function of the margins, which
        needs a single fit; or shares of the machines' votes, as in Weka.
    tol : float
        The solver's tolerance.
    class_weight : dict, "balanced" or None
        Multiplies the weight of each class's rows.
    random_state : int, RandomState or None
        Seeds the folds of the calibration.
    """

    _rules: ClassVar[dict[str, Rule]] = {
        "kernel": one_of("rbf", "linear", "poly"),
        "C": number(above=0),
        "gamma": one_of("scale") | number(above=0),
        "gamma_factor": number(above=0),
        "degree": whole(1, 10),
        "coef0": number(),
        "scale": one_of("standard", "range", "robust"),
        "missing": one_of("value", "fill"),
        "probabilities": one_of("calibrated", "margins", "votes"),
        "tol": number(above=0),
    }

    def __init__(
        self,
        *,
        kernel: str = "rbf",
        C: float = 4.0,
        gamma: str | float = "scale",
        gamma_factor: float = 1.0,
        degree: int = 3,
        coef0: float = 1.0,
        scale: Scale = "standard",
        missing: str = "value",
        probabilities: str = "calibrated",
        tol: float = 1e-3,
        class_weight: ClassWeight = None,
        random_state: Seed = 0,
    ) -> None:
        self.kernel = kernel
        self.C = C
        self.gamma = gamma
        self.gamma_factor = gamma_factor
        self.degree = degree
        self.coef0 = coef0
        self.scale = scale
        self.missing = missing
        self.probabilities = probabilities
        self.tol = tol
        self.class_weight = class_weight
        self.random_state = random_state

    @property
    def _splits_rows(self) -> bool:
        return self.probabilities == "calibrated"

    @property
    def _holds_rows(self) -> bool:
        return self.machines_.coefficients is not None

    def _fit(self, examples: Examples) -> None:
        table, weights = examples.table, examples.weights
        self.design_ = fit_design(
            table, weights, self.scale, mark_missing=self.missing == "value", max_values=MAX_VALUES
        )
        matrix = self.design_.dense(table)
        solver = Solver(
            matrix, examples.y, self.C * weights, self._kernel(matrix, weights), self.tol
        )
        self.machines_ = solver.fit(np.arange(len(examples)))
        present = self.machines_.present
        self.calibration_ = Calibration(USUAL_SLOPE, np.zeros(len(present)))
        if self.probabilities == "calibrated":
            folds = inner_folds(examples, _CALIBRATION_FOLDS, self.random_state)
            self.calibration_ = calibrate(solver, present, weights, folds)

    def _kernel(self, matrix: Floats, weights: Floats) -> Kernel:
        gamma = usual_gamma(matrix, weights) if isinstance(self.gamma, str) else self.gamma
        return Kernel(self.kernel, gamma * self.gamma_factor, int(self.degree), float(self.coef0))

    def _proba(self, table: Table) -> Floats:
        machines, n_classes = self.machines_, len(self.target_.values)
        result = np.zeros((len(table), n_classes))
        for batch in machines.batches(len(table)):
            rows = self.design_.dense(table.take(batch))
            result[batch, machines.present] = (
                vote_shares(machines, rows, n_classes)
                if self.probabilities == "votes"
                else self.calibration_.apply(class_scores(machines, rows))
            )
        return result

    def _describe(self) -> str:
        machines, kernel = self.machines_, self.machines_.kernel
        names = [self.target_.values[label] for label in machines.present]
        shape = {
            "linear": "a linear kernel",
            "rbf": f"an RBF kernel (gamma {kernel.gamma:.3g})",
            "poly": f"a polynomial kernel of degree {kernel.degree} (gamma {kernel.gamma:.3g})",
        }
        lines = [
            f"{counted(len(machines.intercepts), 'support vector machine')} with "
            f"{shape[kernel.name]}, on {counted(self.design_.width, 'term')} from "
            f"{counted(len(self.schema_), 'column')}.",
            "",
            f"Support vectors, by {self.target_.name}:",
            *shortened(
                [f"  {a}: {n:,}" for a, n in zip(names, np.diff(machines.starts), strict=True)]
            ),
        ]
        if machines.coefficients is not None:
            return "\n".join(lines)
        pairs = zip(*np.triu_indices(len(names), 1), machines.vectors, strict=True)
        sections = [
            f"\nFor {names[first]} against {names[second]}, on scaled numbers:\n"
            + "\n".join(strongest_terms(self.design_.names, weights))
            for first, second, weights in pairs
        ]
        return "\n".join(lines + shortened(sections, limit=10, indent="\n"))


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
