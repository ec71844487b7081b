"""What the Bayes learners share: their state is sums of counts, so they fit in parts and merge."""

import os
from collections.abc import Iterable
from copy import copy
from functools import reduce
from typing import Any, Self, Unpack

import numpy as np
from narwhals.dependencies import is_dask_dataframe
from sklearn.utils.validation import check_is_fitted

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight, weigh_classes
from secondguess.io.datasets import Input, ReadOptions
from secondguess.io.parts import (
    DaskParts,
    FileParts,
    Part,
    Parts,
    conform_examples,
    encode_further,
    united_column,
    united_schema,
)
from secondguess.io.sampling import finished, join_samples, sample_part
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError
from secondguess.table.encoding import encode_like
from secondguess.table.examples import Examples, encode_target, label_table, require_two_classes
from secondguess.table.schema import Column, Schema

# Far coarser than the rounding in a sum of logarithms, and far finer than any real difference.
LOG_GRID = 2.0**-34


def count_by_class(codes: Codes, size: int, examples: Examples) -> Floats:
    """The weight of each code from 0 to ``size - 1`` in each class, of shape (size, classes)."""
    cells = codes.astype(np.intp) * examples.n_classes + examples.y
    counts = np.bincount(cells, examples.weights, size * examples.n_classes)
    return counts.astype(np.float64, copy=False).reshape(size, examples.n_classes)


def smoothed(counts: Floats, alpha: float) -> Floats:
    """Shares along the first axis, after adding ``alpha`` to every count."""
    return (counts + alpha) / (counts.sum(axis=0) + alpha * len(counts))


def probabilities(log_scores: Floats) -> Floats:
    """Normalise rows of log scores. Equal products stay equal, whatever their factors' order."""
    by_class = log_scores.T.copy()
    shares = np.exp(np.rint((by_class - by_class.max(axis=0)) / LOG_GRID) * LOG_GRID)
    return (shares / shares.sum(axis=0)).T.copy()


class CountingClassifier(TableClassifier):
    """``_fit`` chooses how to count, such as bins, and counts. Later rows are counted that way.

    The three methods that a subclass writes replace fitted arrays and never write into them, so a
    shallow copy of a model is a model of its own.
    """

    class_weight: ClassWeight
    class_totals_: Floats

    def _count(self, examples: Examples) -> None:
        """Replace the counts by these rows'. There is at least one."""
        raise NotImplementedError

    def _add(self, other: Self) -> None:
        """Add the counts of a model with the same Schema and target."""
        raise NotImplementedError

    def _move_counts(self, schema: Schema, classes: Codes, n_classes: int) -> None:
        """Make room for a Schema with more values, and move each class to its new position."""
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
        """Learn from a table, which may be a Dask frame of any size.

        Parameters
        ----------
        X : frame, array or list of rows
            Numbers, categories, booleans, dates and missing values, as they are. A Dask frame is
            computed twice: for a sample that fixes the bins, and to count.
        y : series, array or list
            Each row's class. With a Dask frame, a Dask series or the name of a column.
        sample_weight : array of shape (rows,), optional
            How many times each row counts. With a Dask frame, given as ``y`` is.
        groups, time, gap : optional
            As for any classifier. This one holds no rows out, so it only leaves out a group column.
        """
        if is_dask_dataframe(X):
            if groups is not None or time is not None or gap is not None:
                raise OptionError(
                    "Counting holds no rows out, so a Dask frame takes no groups or time. "
                    "Leave them out, and drop any group column."
                )
            return self._fit_parts(DaskParts(X, y, sample_weight))
        return super().fit(X, y, sample_weight, groups=groups, time=time, gap=gap)

    def fit_file(
        self,
        path: str | os.PathLike[str],
        target: str,
        *,
        drop: str | Iterable[str] = (),
        **reading: Unpack[ReadOptions],
    ) -> Self:
        """Learn from a CSV or Parquet file of any size, a few megabytes at a time.

        The file is read twice: for a sample that fixes the bins, and to count.

        Parameters
        ----------
        path : str or path
        target : str
            The column of classes.
        drop : str or list of str
            Columns to leave out.
        **reading
            As for ``read_table``.
        """
        parts = FileParts(Input(path, target, reading, drop))
        return self._fit_parts(parts)._remember_signature(parts.signature)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows to what was learned. They may bring new values and classes.

        The first rows fix the bins, so they should be a fair sample.

        Parameters
        ----------
        X, y, sample_weight
            As for ``fit``.
        classes : list, optional
            Classes to list in ``classes_`` even before they are seen.
        """
        self._check_for_parts()
        is_first = not hasattr(self, "schema_")
        if is_first:
            table = self._encode_training(X)
        else:
            table = encode_further(X, self.schema_, type(self).__name__, **self._how_to_read)
        examples = self._learnable_batch(label_table(table, y, sample_weight), is_first)
        table = examples.table
        target = examples.target if is_first else united_column(self.target_, examples.target)
        listed = encode_target([] if classes is None else classes)[0]
        target = united_column(target, listed)
        examples = conform_examples(examples, table.schema, target)
        lineage = self._lineage_after(len(examples), is_first)
        if is_first:
            self._fit_encoded(examples)
        else:
            model = self._widened(table.schema, target)
            self.__dict__.update(vars(model._plus(model._counted(examples))))
        self.seen_classes_[target.codes_of(listed.values)] = True
        return self._record_lineage(*lineage)

    def merge(self, *others: Self) -> Self:
        """A new model with the counts of this one and of others, as if fitted on all their rows.

        They need the same options, columns and bins. For the same bins, cut all rows' numbers
        with one discretiser first.
        """
        models = [self, *others]
        for model in models:
            if type(model) is not type(self) or model.get_params() != self.get_params():
                raise OptionError(f"{self!r} merges only with its like, not with {model!r:.200}.")
            check_is_fitted(model)
        self._check_for_parts()
        schema = reduce(united_schema, (model.schema_ for model in models))
        target = reduce(united_column, (model.target_ for model in models))
        merged = reduce(type(self)._plus, (model._widened(schema, target) for model in models))
        counts = [model.n_training_rows_ or 0 for model in models]
        return merged._record_lineage(sum(counts) if all(counts) else None, self.version_)

    def _fit_parts(self, parts: Parts) -> Self:
        self._check_for_parts()
        sample = finished(parts.reduce(sample_part, join_samples))
        model = type(self)(**self.get_params())._fit_encoded(self._learnable(sample.examples))
        if not sample.is_whole:
            model = parts.reduce(model._counted_part, type(self)._plus)
        if np.count_nonzero(model.class_totals_) < 2:
            require_two_classes(sample.examples)
        self.__dict__.update(vars(model), fingerprint_=None, profile_=None, signature_=Signature())
        return self._record_lineage(sample.n_rows)

    def _recount(self, parts: Iterable[Examples]) -> Self:
        """A copy that keeps this model's bins, and counts the parts in place of its own rows."""
        self._check_for_parts()
        conformed = (conform_examples(part, self.schema_, self.target_) for part in parts)
        return reduce(type(self)._plus, map(self._counted, conformed))

    def _check_for_parts(self) -> None:
        self._check_options()
        if self.class_weight == "balanced":
            raise OptionError(
                "class_weight='balanced' needs all rows at once. Give the weights in a dict."
            )

    def _counted_part(self, part: Part) -> Self:
        return self._recount([part.labelled(encode_like(part.X, self.schema_))])

    def _counted(self, examples: Examples) -> Self:
        model = copy(self)
        model._remember_examples(examples)
        examples = weigh_classes(examples, self.class_weight)
        model.class_totals_ = examples.class_totals
        if model.class_totals_.any():
            model._count(
                examples if examples.weights.all() else examples.take(examples.weights > 0)
            )
        return model

    def _plus(self, other: Self) -> Self:
        """A model whose rows had no weight never counted, so its counts are stale and left out."""
        model = copy(self if self.class_totals_.any() else other)
        model.seen_classes_ = self.seen_classes_ | other.seen_classes_
        model.class_totals_ = self.class_totals_ + other.class_totals_
        if self.class_totals_.any() and other.class_totals_.any():
            model._add(other)
        return model

    def _widened(self, schema: Schema, target: Column) -> Self:
        model, n_classes = copy(self), len(target.values)
        classes = target.codes_of(self.target_.values)
        if schema != self.schema_ or target != self.target_:
            model._move_counts(schema, classes, n_classes)
        model.schema_, model.target_ = schema, target
        model.fingerprint_, model.profile_ = None, None
        model.class_totals_ = moved(self.class_totals_, [classes], [n_classes])
        model.seen_classes_ = moved(self.seen_classes_, [classes], [n_classes])
        return model


def moved(array: np.ndarray, positions: list[np.ndarray], shape: list[int]) -> np.ndarray:
    """A larger array of zeros, with this one's items at new positions along each axis."""
    larger = np.zeros(shape, array.dtype)
    np.add.at(larger, np.ix_(*positions), array)
    return larger
