"""The random forest as an estimator."""

import math
from numbers import Integral
from typing import ClassVar

import numpy as np
from joblib import effective_n_jobs

from secondguess.arrays import Floats
from secondguess.core.class_weights import ClassWeight
from secondguess.core.classifier import TableClassifier
from secondguess.core.parallel import Seed, in_threads, spawn_seeds
from secondguess.ensembles.forest.binning import bin_table
from secondguess.ensembles.forest.growing import Growth
from secondguess.ensembles.forest.planting import batch_sizes, grow_batch
from secondguess.ensembles.forest.predicting import sum_leaves
from secondguess.ensembles.forest.trees import Trees, first_trees, join_trees
from secondguess.options import FLAG, NONE, Rule, number, one_of, whole
from secondguess.table.examples import Examples
from secondguess.table.table import Table


class RandomForestClassifier(TableClassifier):
    """A random forest that takes nominal columns and gaps as they are."""

    _t = (1.0, 0.7, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    def __init__(
        self,
        *,
        n_estimators: int = 500,
        max_features: str | float | None = "sqrt",
        min_samples_split: int = 2,
        extra_trees: bool = False,
        bootstrap: bool | str = "auto",
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.max_features = max_features
        self.min_samples_split = min_samples_split
        self.extra_trees = extra_trees
        self.bootstrap = bootstrap
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _fit(self, examples: Examples) -> None:
        table = bin_table(examples.table, self.n_jobs)
        n_rows, n_columns = examples.table.cells.shape
        n_tries = int(math.sqrt(n_columns)) if self.max_features == "sqrt" else self.max_features
        growth = Growth(n_tries, n_rows, self.min_samples_split, 1, self.extra_trees, self._t)
        bootstrap = not self.extra_trees if self.bootstrap == "auto" else self.bootstrap
        sizes = batch_sizes(self.n_estimators, n_rows)
        jobs = zip(sizes, spawn_seeds(self.random_state, len(sizes)), strict=True)

        def grow(job: tuple[int, int]) -> Trees:
            return grow_batch(examples, table, growth, n_rows if bootstrap else None, *job).trees

        self.trees_ = join_trees(list(in_threads(grow, jobs, self.n_jobs)))

    def _proba(self, table: Table) -> Floats:
        sums = sum_leaves(self.trees_, table, len(self.seen_classes_), False)
        return sums / sums.sum(axis=1, keepdims=True)
