"""The rows that ``train`` learns from: a whole file, or a sample of one too large for that."""

import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.splitting.copies import counted_once, with_copies_grouped
from secondguess.core.splitting.folds import check_gap
from secondguess.core.targets import as_numbers, check_target, is_quantity, tell_of_kind
from secondguess.evaluation.experiments.problem import encode_sample
from secondguess.io.databases.addresses import find_database
from secondguess.io.databases.reading import Query
from secondguess.io.datasets import Input, Names, as_names
from secondguess.io.feature_plan import FeaturePlan
from secondguess.io.parts import Part
from secondguess.io.sampling import KeyedParts, sample_parts, with_numeric_target
from secondguess.io.signature import Signature
from secondguess.learners.bayes.counting import CountingClassifier
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import NONE, whole
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys, check_split_options, is_among
from secondguess.workflows.explain.reasons import ReasonOptions
from secondguess.workflows.options import ModelsByKind, check_splittable
from secondguess.workflows.related_features import read_featured
from secondguess.workflows.train.subgroups import Subgroups

# A file that may hold more text than this is first read in batches.
LARGE_BYTES = 2**25
_PACKING_RATIO = 8
# With the folds' copies of the table, and a model's own arrays.
_BYTES_A_CELL = 100


class TrainingRows:
    """``examples`` are for fitting and scoring. ``complete`` then gives the model the rest.

    They carry the user's groups or times, or else have their copies as groups. ``drop`` may name
    a time column that is only to order them, or a column that is only to give figures ``by``.
    """

    examples: Examples
    keys: SplitKeys
    # Without all but one of each set of copies, since new rows will not come in copies.
    counted: Mask
    # Those that chose the features from related tables, and would flatter any model of them.
    chose: Mask | None = None
    subgroups: Subgroups | None = None

    def __init__(
        self,
        table: Input,
        models: ModelsByKind[Any],
        sample: int | None,
        preparer: TablePreparer | None = None,
        groups: Any = None,
        time: Any = None,
        drop: Names = None,
        gap: Any = None,
        seed: int = 0,
        by: Any = None,
    ) -> None:
        (whole(2) | NONE).check("sample", sample)
        check_split_options(time, gap)
        self._table, self._signature = table, Signature()
        if sample is not None and table.related:
            raise OptionError(
                "Related tables are joined to all the rows, in memory. Leave out --sample, or "
                "give fewer rows."
            )
        may_count = sample is None and not table.related and _can_count(models.built.get(False))
        is_large = _is_large(table, may_count)
        self._counts_all = is_large and may_count
        self._dropped = [str(time)] if is_among(time, as_names(drop)) else []
        hides_by = is_among(by, as_names(drop))
        # One that is wanted for ``by`` goes later.
        drop = [x for x in as_names(drop) if not is_among(by, [x])] if hides_by else drop
        self._stated = models.stated
        if sample is not None or self._counts_all:
            examples = self._draw(sample, groups, time, gap, as_names(drop))
        else:
            if is_large:
                self._check_memory()
            featured = read_featured(table, models.stated, groups, time, gap, drop, seed)
            data, time = featured.data, featured.time
            numeric = models.stated(data.y)
            read = encode_sample(
                data.X, data.y, data.weights, groups, time, as_names(drop), numeric, gap
            )
            examples, self.keys = read.examples, read.keys
            self.chose = None if featured.unscored is None else featured.unscored[read.rows]
            self._signature, self._n_rows = data.signature, len(examples)
        check_splittable(examples, "score the model")
        if by is not None:
            self.subgroups = Subgroups.of(examples.table, by)
            examples = self._without(examples, self.subgroups.name) if hides_by else examples
        self.examples = with_copies_grouped(examples, preparer or TablePreparer())
        has_copies = self.examples is not examples
        self.counted = counted_once(self.examples) if has_copies else np.ones(len(examples), bool)

    def _without(self, examples: Examples, name: str) -> Examples:
        self._dropped = list(dict.fromkeys([*self._dropped, name]))
        return examples.with_table(SplitKeys(group_column=name).features(examples.table))

    def _draw(
        self, size: int | None, groups: Any, time: Any, gap: Any, drop: Sequence[Any]
    ) -> Examples:
        parts = KeyedParts(map(self._with_kind, self._parts()), groups, time, gap, drop)
        drawn = sample_parts(parts, size)
        examples = self._settled(drawn.examples)
        check_target(examples)
        self.keys, self._n_rows = parts.keys, drawn.n_rows
        examples = replace(examples.take(examples.weights > 0), gap=self.keys.gap or 0.0)
        check_gap(examples)
        if examples.groups is None:
            return examples
        return replace(examples, groups=pd.factorize(examples.groups)[0].astype(np.int32))

    def _with_kind(self, part: Part) -> Part:
        """If nothing is stated, a part has classes unless no table of any length could."""
        numeric = self._numeric = self._stated(part.y)
        if numeric or (numeric is None and is_quantity(part.y, n_rows=sys.maxsize)):
            return part._replace(y=as_numbers(part.y), numeric=True)
        return part

    def _settled(self, drawn: Examples) -> Examples:
        """With the kind of target that the whole sample shows, if nothing is stated."""
        target = drawn.target
        if self._numeric is not None or (target.is_nominal and target.declared):
            return drawn
        y = pd.Series(target.values).take(drawn.y) if target.is_nominal else drawn.y
        numeric = not target.is_nominal or is_quantity(y)
        tell_of_kind(target.name, y, numeric)
        return with_numeric_target(drawn) if numeric else drawn

    @property
    def plan(self) -> FeaturePlan | None:
        """That of the features from related tables."""
        return self._signature.related

    def word_reasons(self, options: ReasonOptions) -> None:
        """Before the fit, so that a misspelled name costs no time."""
        keys = [self.keys.group_column, self.keys.time_column]
        names = [*self.examples.table.schema.names, *self._dropped, *filter(None, keys)]
        self._signature = options.added_to(self._signature, names)

    def complete(self, model: PreparedModel, keys: SplitKeys) -> list[str]:
        """Finish the fitted model, and say how the file was used if not simply whole."""
        left_out = (*self._signature.left_out, *self._dropped)
        model._remember_signature(replace(self._signature, left_out=left_out), keys)
        if len(self.examples) == self._n_rows:
            return []
        drawn = f"{len(self.examples):,} rows drawn at random"
        if not self._counts_all:
            return [f"The model learned from {drawn}, of {self._n_rows:,}."]
        assert isinstance(model.estimator_, CountingClassifier)
        parts = (part.labelled(model._prepared(model._encode(part.X))) for part in self._parts())
        model.estimator_ = model.estimator_._recount(parts)
        return [f"The model counted all {self._n_rows:,} rows. Its bins come from {drawn}."]

    def _parts(self) -> Iterator[Part]:
        for position, batch in enumerate(self._table.batches()):
            self._signature = batch.signature
            yield Part(position, batch.X, batch.y, batch.weights)

    def _check_memory(self) -> None:
        free, n_rows = psutil.virtual_memory().available, 0
        for part in self._parts():
            n_rows += len(part.X)
            if n_rows > (most := free // (_BYTES_A_CELL * part.X.shape[1])):
                raise DataError(
                    f"This model needs all its rows in memory, and {self._table.name} has too many "
                    f"for the {free / 2**30:.1f} GiB that are free. Give --sample "
                    f"{float(f'{most / 2:.1g}'):.0f}, or, for classes, choose nb, tan or aode, "
                    "which read a file of any size."
                )


def _is_large(table: Input, may_count: bool) -> bool:
    """Only running a query shows its size, so that is done only if it need not then be held."""
    if database := find_database(file := table.source):
        query = Query(database, table.arguments["reading"].get("query"))
        return may_count and query.has_more_cells_than(LARGE_BYTES // _PACKING_RATIO)
    if not isinstance(file, str | Path):
        return False
    path = Path(file).expanduser()
    is_plain = path.suffix.lower() in (".csv", ".tsv", ".txt", ".arff")
    return path.is_file() and path.stat().st_size * (is_plain or _PACKING_RATIO) > LARGE_BYTES


def _can_count(model: Any) -> bool:
    return isinstance(model, CountingClassifier) and model.class_weight != "balanced"
