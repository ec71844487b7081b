"""What ``auto`` does around its pool for any kind of target: the time limit, and sparse input."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar, Self

import numpy as np

from secondguess.core.estimators.class_weights import weighted_rows
from secondguess.core.estimators.prepared import PreparingModel
from secondguess.core.estimators.profile import as_held_out
from secondguess.core.model import TableModel
from secondguess.core.splitting.copies import with_copies_grouped
from secondguess.core.splitting.folds import inner_folds
from secondguess.ensembles.auto.candidates import given_member, listed_members
from secondguess.ensembles.auto.roster import EFFORTS
from secondguess.ensembles.auto.sparse import SparseReducer, SparseReduction, is_wide_sparse
from secondguess.io.signature import Signature
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats
from secondguess.runtime.deadline import current_deadline, time_limit
from secondguess.runtime.errors import OptionError
from secondguess.runtime.parallel import Seed, single_threaded_blas, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, label_table
from secondguess.table.monotone import MONOTONE, Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column, Schema
from secondguess.table.split_keys import read_split_keys
from secondguess.table.table import Table
from secondguess.table.text.embeddings import EMBED, Embed

_PREPARER = options.Rule("a TablePreparer", lambda value: isinstance(value, TablePreparer))


class AutoModel(PreparingModel):
    """A subclass fits its pool within ``_preparing``, and writes ``_linear_targets``."""

    _rules: ClassVar[dict[str, options.Rule]] = {
        "effort": options.one_of(*EFFORTS),
        "time_limit": options.number(above=0) | options.NONE,
        "cv": options.whole(2),
        "preparer": _PREPARER | options.NONE,
        "monotone": MONOTONE,
        "embed": EMBED,
    }

    _upgrades: ClassVar = [Upgrade("embed", add={"embed": None})]

    members: Any
    monotone: Monotone
    embed: Embed = None
    time_limit: float | None
    cv: int
    random_state: Seed

    reduction_: SparseReduction | None = None

    @property
    def _wants_own_columns(self) -> bool:
        given = [given_member(x) for x in listed_members(self.members) if not isinstance(x, str)]
        return any(isinstance(x, TableModel) and x._wants_own_columns for x in given)

    def _linear_targets(self, examples: Examples) -> Floats:
        """The target as columns of numbers, for which a sparse matrix gets linear scores."""
        raise NotImplementedError

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        time: Any = None,
        gap: Any = None,
    ) -> Self:
        self._check_options()
        self.reduction_ = None
        names_columns = self.preparer is not None or str in (type(groups), type(time))
        with time_limit(self.time_limit):
            if is_wide_sparse(X) and not names_columns:
                return self._fit_sparse(X, y, sample_weight, groups, time, gap)
            return super().fit(X, y, sample_weight, groups=groups, time=time, gap=gap)

    fit.__doc__ = PreparingModel.fit.__doc__

    def _fit_sparse(self, X: Any, y: Any, weights: Any, groups: Any, time: Any, gap: Any) -> Self:
        if self.monotone:
            raise OptionError(
                "monotone cannot hold for a wide sparse matrix, whose columns are mixed together. "
                "Give a frame, or a dense array."
            )
        numbered = encode(np.arange(X.shape[0])[:, None])
        keys = read_split_keys(numbered, groups, time, gap)
        self._remember_signature(Signature(), keys)
        examples = self._accept(
            label_table(numbered, y, weights, **keys.of_rows(), numeric=self._is_numeric)
        )
        (seed,) = spawn_seeds(self.random_state, 1)
        with single_threaded_blas():
            reducer = SparseReducer(X, examples.table.codes(0).astype(np.intp), seed)
            examples = examples.with_table(reducer.unsupervised)
            examples = with_copies_grouped(examples, self._preparer_for_copies())
            folds = inner_folds(examples, self.cv, self.random_state)
            targets = self._linear_targets(examples)
            self.reduction_, table = reducer.finish(targets, examples.weights, folds)
        self._fit_for_user(examples.with_table(table))
        self.n_features_in_ = X.shape[1]
        return self

    def _fit_for_user(self, examples: Examples) -> Self:
        """As any fit, but the profile keeps the out-of-fold outputs."""
        self._remember_examples(examples)
        weighed = weighted_rows(examples, getattr(self, "class_weight", None))
        folds = inner_folds(weighed, self.cv, self.random_state)
        with single_threaded_blas():
            held_out = self._fit_folds(weighed, folds)
        return self._remember_rows(weighed, as_held_out(held_out, folds.tested))

    def _needed_columns(self) -> Schema:
        if self.reduction_ is None:
            return super()._needed_columns()
        return Schema(tuple(Column(f"x{x}") for x in range(self.n_features_in_)), named=False)

    def _encode(self, X: Any) -> Table:
        if self.reduction_ is None:
            return super()._encode(X)
        return Table(self.schema_, self.reduction_.apply(X))

    @contextmanager
    def _preparing(self, examples: Examples) -> Iterator[Examples]:
        """The prepared rows, under the deadline that is left for the pool."""
        whole = current_deadline()
        with time_limit(self.time_limit) as deadline:
            prepared = self._fit_preparer(examples)
            # Profiling the rows afterwards takes about half as long as reading them did.
            with time_limit(max(deadline.left - whole.spent / 2, 0)):
                yield prepared

    def _describe_preparation(self) -> str:
        reduced = [] if self.reduction_ is None else [self.reduction_.describe()]
        return "\n".join(
            filter(None, [*reduced, self.preparer_.describe(), *self._describe_constraints()])
        )
