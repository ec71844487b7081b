"""What the forest's classifier and regressor share."""

import math
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np

from secondguess.core.estimators.model import TableModel
from secondguess.core.splitting import subsampling
from secondguess.learners.descriptions import out_of_bag_line, shortened
from secondguess.learners.forest import out_of_bag
from secondguess.learners.forest.fitting import TreeBatch, TreeGrower
from secondguess.learners.forest.predicting import add_leaves, by_column, new_descent
from secondguess.learners.forest.trees import Trees, are_sound, in_runs, join_trees
from secondguess.learners.forest.workspace import Growth, TreeTargets, bin_table
from secondguess.runtime.arrays import Floats, batch_slices
from secondguess.runtime.errors import counted
from secondguess.runtime.options import FLAG, NONE, Rule, one_of, whole
from secondguess.runtime.parallel import Seed, in_threads, spawn_seeds
from secondguess.table.examples import Examples
from secondguess.table.table import Table

# Rows go down the trees in blocks of at most this many, and trees in runs that Ctrl-C can wait for.
_ROWS_AT_ONCE = 32_768
_TREES_AT_ONCE = 512
_NO_BAGS = np.empty((0, 0))


class Forest(TableModel):
    """Grows the trees and adds up their leaves. A subclass says what the leaves hold."""

    _rules: ClassVar[dict[str, Rule]] = {
        "n_estimators": whole(1),
        "max_features": one_of("sqrt", "log2") | subsampling.COUNT_OR_SHARE | NONE,
        "max_depth": whole(1) | NONE,
        "min_samples_split": whole(2) | one_of("auto"),
        "min_samples_leaf": whole(1),
        "extra_trees": FLAG,
        "bootstrap": FLAG | one_of("auto"),
        "max_samples": subsampling.COUNT_OR_SHARE,
        "oob_score": FLAG,
    }

    n_estimators: int
    max_features: str | float | None
    max_depth: int | None
    min_samples_split: int | str
    min_samples_leaf: int
    extra_trees: bool
    bootstrap: bool | str
    max_samples: float
    oob_score: bool
    n_jobs: int | None
    random_state: Seed
    voting = "soft"

    def _tree_targets(self, examples: Examples) -> TreeTargets:
        raise NotImplementedError

    @property
    def _n_labels(self) -> int:
        raise NotImplementedError

    def _from_sums(self, sums: Floats, n_trees: Floats | int) -> Floats:
        """The outputs, from each row's leaves added up over so many trees."""
        raise NotImplementedError

    def _calibrate(self, grower: TreeGrower, batches: list[TreeBatch]) -> None:
        """A chance to adjust ``_from_sums`` to the grown trees."""

    def _keep_out_of_bag(self, outputs: Floats, importances: Floats, grower: TreeGrower) -> None:
        raise NotImplementedError

    @property
    def _bootstraps(self) -> bool:
        return bool(not self.extra_trees if self.bootstrap == "auto" else self.bootstrap)

    def _check_options(self) -> None:
        super()._check_options()
        if self.oob_score:
            subsampling.require_rows_left_out(self._bootstraps, self.max_samples)

    @property
    def _splits_rows(self) -> bool:
        return bool(self.oob_score) or self.min_samples_split == "auto"

    def _fit(self, examples: Examples) -> None:
        self._grow(examples)

    def _grow(self, examples: Examples) -> tuple[TreeGrower, list[TreeBatch]]:
        if self.oob_score:
            subsampling.require_no_times(examples)
        grower = TreeGrower(
            examples,
            self._tree_targets(examples),
            bin_table(examples.table, self.n_jobs),
            self._growth(*examples.table.cells.shape),
            subsampling.how_many(self.max_samples, len(examples)),
            self._bootstraps,
            self.n_jobs,
        )
        seed, trial_seed = spawn_seeds(self.random_state, 2)
        batches: list[TreeBatch] = []
        if self.min_samples_split == "auto":
            grower, batches = out_of_bag.with_best_size(grower, self.n_estimators, trial_seed)
        n_grown = sum(len(batch.trees.sizes) for batch in batches)
        batches += grower.grow(self.n_estimators - n_grown, seed)
        self.min_samples_split_ = grower.growth.min_split
        self.trees_ = join_trees([batch.trees for batch in batches])
        gains = np.maximum(sum(batch.gains for batch in batches), 0)
        self.feature_importances_ = gains / (gains.sum() or 1)
        self._calibrate(grower, batches)
        subsampling.forget_out_of_bag(self)
        if self.oob_score:
            sums, counts = out_of_bag.out_of_bag_sums(grower, batches, self.voting == "hard")
            outputs = self._from_sums(sums, np.maximum(counts, 1)[:, None])
            outputs, self.oob_score_ = subsampling.score_out_of_bag(
                outputs, examples, np.sign(counts)
            )
            importances = out_of_bag.out_of_bag_importances(grower, batches)
            self._keep_out_of_bag(outputs, importances, grower)
        return grower, batches

    def _growth(self, n_rows: int, n_columns: int) -> Growth:
        named = {"sqrt": math.isqrt(n_columns), "log2": n_columns.bit_length() - 1, None: n_columns}
        min_split: Any = 2 if self.min_samples_split == "auto" else self.min_samples_split
        n_tries: Any = named.get(self.max_features, self.max_features)  # type: ignore[arg-type]
        sizes = self.max_depth or n_rows, min_split, self.min_samples_leaf
        max_depth, min_split, min_leaf = (int(min(size, n_rows + 1)) for size in sizes)
        extra = bool(self.extra_trees)
        return Growth(
            subsampling.how_many(n_tries, n_columns), max_depth, min_split, min_leaf, extra
        )

    def _running_sums(self, table: Table, n_trees: int) -> Iterator[Floats]:
        """The sum over the trees so far, after each run of ``n_trees``."""
        descent = new_descent(by_column(table), self.schema_)
        sums = np.zeros((len(table), self._n_labels))
        for trees in in_runs(self.trees_, n_trees):
            add_leaves(trees, descent, _NO_BAGS, self.voting == "hard", sums)
            yield sums

    def _outputs(self, table: Table) -> Floats:
        def predict_block(rows: slice) -> Floats:
            *_, sums = self._running_sums(table.take(rows), _TREES_AT_ONCE)
            return self._from_sums(sums, len(self.trees_.sizes))

        n_blocks = -(-len(table) // _ROWS_AT_ONCE)
        blocks = batch_slices(len(table), -(-len(table) // n_blocks))
        n_jobs = self.n_jobs if n_blocks > 1 else None
        return np.concatenate(list(in_threads(predict_block, blocks, n_jobs)))

    def _is_sound(self) -> bool:
        return type(self.trees_) is Trees and are_sound(self.trees_, self.schema_, self._n_labels)

    def _describe(self) -> str:
        n_trees, shares = len(self.trees_.sizes), self.feature_importances_
        trees = counted(n_trees, "extremely randomised tree" if self.extra_trees else "tree")
        leaves = counted(round(len(self.trees_.splits) / n_trees + 1), "leaf", "leaves")
        chosen = ", a size chosen out of bag" if self.min_samples_split == "auto" else ""
        lines = [
            f"A random forest of {trees}, with about {leaves} each.",
            f"A node needs {self.min_samples_split_:,} rows to be split{chosen}.",
        ]
        if hasattr(self, "oob_score_"):
            lines.append(out_of_bag_line(self._is_numeric, self.oob_score_))
        ranked = np.argsort(-shares, kind="stable")
        listed = [f"  {shares[column]:6.1%}  {self.schema_[column].name}" for column in ranked]
        return "\n".join([*lines, "", "Columns, by importance:", *shortened(listed, limit=20)])
