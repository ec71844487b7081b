"""The rows that ``train`` learns from: a whole file, or a sample of one too large for that."""

from dataclasses import replace
from functools import reduce
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import psutil

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.splitting.copies import counted_once, with_copies_grouped
from secondguess.core.splitting.folds import check_gap
from secondguess.core.targets import check_target, is_quantity, tell_of_kind
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import DEFAULT, listed_members
from secondguess.evaluation.experiments.problem import encode_sample
from secondguess.io.databases.addresses import find_database
from secondguess.io.datasets import Input, Names, as_names
from secondguess.io.feature_plan import FeaturePlan
from secondguess.io.parts import Part
from secondguess.io.sampling import finished, with_common_values, with_numeric_target
from secondguess.io.signature import Signature
from secondguess.learners.bayes.counting import CountingClassifier
from secondguess.runtime.arrays import Mask
from secondguess.runtime.dask_cluster import client_for, worker_memory
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.runtime.options import NONE, whole
from secondguess.table.design import is_constant
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.split_keys import SplitKeys, check_split_options, is_among
from secondguess.table.value_counts import ValueCounts
from secondguess.workflows.explain.reasons import ReasonOptions
from secondguess.workflows.options import ModelsByKind, check_splittable
from secondguess.workflows.related_features import read_featured
from secondguess.workflows.train.all_rows import Boosted, Sampled
from secondguess.workflows.train.subgroups import Subgroups
from secondguess.workflows.train.table_parts import TableParts, run_once

# Above both of these, auto holds only a sample: of these many cells, and fewest and most rows.
LARGE_CELLS, LARGE_ROWS = 2**25, 1_000_000
_SAMPLE_CELLS, SAMPLE_ROWS = 2**23, (20_000, 200_000)
# A query of more cells is counted in batches, by a model that can.
_CELLS_TO_COUNT = 2**22
# With the folds' copies of the table, and a model's own arrays.
_BYTES_A_CELL = 100
# With fewer rows of one of two classes, a sample says little of how well the model finds it.
_FEW_OF_A_CLASS = 10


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
    # Where ``examples`` are a sample, and boosting is to learn from all rows.
    sampled: Sampled | None = None
    # How long the features of related tables took.
    feature_seconds = 0.0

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
        self._table = table = table if sample else run_once(table)
        self._signature = Signature()
        if sample is not None and table.related:
            raise OptionError(
                "Related tables are joined to all the rows, in memory. Leave out --sample, or "
                "give fewer rows."
            )
        self._dropped = [str(time)] if is_among(time, as_names(drop)) else []
        hides_by = is_among(by, as_names(drop))
        # One that is wanted for ``by`` goes later.
        drop = [x for x in as_names(drop) if not is_among(by, [x])] if hides_by else drop
        self._parts = TableParts(table, models.stated, groups, time, gap, as_names(drop))
        self._counts_all = self._boosts_all = False
        if (size := sample or self._choose_size(models)) or self._counts_all:
            examples = self._draw(size)
        else:
            model = next(iter(models.built.values()))
            featured = read_featured(table, models.stated, groups, time, gap, drop, seed, model)
            data, time, self.feature_seconds = featured.data, featured.time, featured.seconds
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

    def _choose_size(self, models: ModelsByKind[Any]) -> int | None:
        """The sample's, if there are too many rows to hold. It settles what reads the rest."""
        table, free = self._table, psutil.virtual_memory().available
        if not table.related and _can_count(models.built.get(False)):
            self._counts_all = self._parts.may_be_large()
            if find_database(table.source):  # Only its rows show its size.
                self._counts_all = bool(self._parts.width_if_over(lambda x: _CELLS_TO_COUNT // x))
            return None
        may_boost = not table.related and all(map(_can_boost, models.built.values()))
        if not self._parts.may_be_large():
            return None
        # A table that is held goes whole to every worker.
        client = client_for(self._parts.frame)
        of_worker = int(min(worker_memory(client) if client else [], default=free))

        def sample_rows(width: int) -> int:
            return int(np.clip(_SAMPLE_CELLS // width, *SAMPLE_ROWS))

        def most_rows(width: int) -> int:
            held = free // (_BYTES_A_CELL * width)
            shared = max(of_worker // (_BYTES_A_CELL * width), 2 * sample_rows(width))
            return min(held, shared, max(LARGE_CELLS // width, LARGE_ROWS)) if may_boost else held

        if (width := self._parts.width_if_over(most_rows)) is None:
            return None
        size = max(int(float(f"{most_rows(width) / 2:.1g}")), 2)
        if may_boost:
            self._boosts_all = True
            return min(size, sample_rows(width))
        too_many = f"{table.name} has too many for the {free / 2**30:.1f} GiB that are free"
        if table.related:
            raise DataError(
                f"Related tables are joined to all rows in memory, and {too_many}. Give fewer "
                "rows, such as the latest, or join the tables first."
            )
        notice(
            f"This model needs all its rows in memory, and {too_many}. So it learns from {size:,}. "
            "Choose how many with --sample, or choose auto, which learns from all."
        )
        return size

    def _draw(self, size: int | None) -> Examples:
        counts = ValueCounts() if self._boosts_all else None
        sample, self.keys, self._signature, self._numeric = self._parts.draw(size, counts)
        sample = finished(sample, keeps_values=not self._counts_all)
        is_part = counts is not None and not sample.is_whole
        examples = with_common_values(sample, counts) if counts and is_part else sample.examples
        examples = self._settled(examples)
        if not sample.is_whole:
            _check_drawn_target(examples, sample.n_rows, self._counts_all)
        check_target(examples)
        self._n_rows = sample.n_rows
        examples = replace(examples.take(examples.weights > 0), gap=self.keys.gap or 0.0)
        check_gap(examples)
        if is_part:
            self.sampled = Sampled(self._parts, sample.n_rows, sample.keys.max(), examples.groups)
        if examples.groups is None:
            return examples
        return replace(examples, groups=pd.factorize(examples.groups)[0].astype(np.int32))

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

    def complete(self, model: PreparedModel, keys: SplitKeys, boosted: Boosted | None) -> list[str]:
        """Finish the fitted model, and say how the file was used if not simply whole."""
        left_out = (*self._signature.left_out, *self._dropped)
        model._remember_signature(replace(self._signature, left_out=left_out), keys)
        if boosted is not None:
            if boosted.n_rows is not None:
                model._record_lineage(boosted.n_rows).fingerprint_ = boosted.fingerprint
            return [boosted.remark]
        if len(self.examples) == self._n_rows:
            return []
        drawn = f"{len(self.examples):,} rows drawn at random"
        if not self._counts_all:
            return [f"The model learned from {drawn}, of {self._n_rows:,}."]
        assert isinstance(model.estimator_, CountingClassifier)
        counter = model.estimator_

        def count(part: Part) -> CountingClassifier:
            return counter._recount([part.labelled(model._prepared(model._encode(part.X)))])

        model.estimator_ = reduce(type(counter)._plus, self._parts.map(count))
        return [f"The model counted all {self._n_rows:,} rows. Its bins come from {drawn}."]


def _check_drawn_target(drawn: Examples, n_rows: int, counts_all: bool) -> None:
    """A sample can miss what is rare in a target, and the user must not take that of the table."""
    target, rows = drawn.target, drawn.y[drawn.weights > 0]
    sample = f"The sample of {len(drawn):,} rows, drawn from {n_rows:,},"
    remedy = (
        "Give a larger --sample. Or keep all the rare rows and only some of the others, with a "
        "--weight that makes up for those left out."
    )
    if drawn.is_numeric:
        if len(rows) and is_constant(rows):
            raise DataError(
                f"{sample} has only {target.spell(rows[0])} for {target.name!r}. If other values "
                f"are merely rare, it has missed them. {remedy}"
            )
        return
    counts = np.bincount(rows, minlength=drawn.n_classes)
    absent, present = list(compress(target.values, counts == 0)), np.flatnonzero(counts)
    if absent and len(present) == 1:
        raise DataError(f"{sample} has no {listing(absent)}, which leaves one class. {remedy}")
    # A declared class may be in no row of the table either.
    if absent and not (counts_all or target.declared):
        notice(f"{sample} has no {listing(absent)}, which the model will never predict. {remedy}")
    if len(present) == 2 and (fewest := counts[present].min()) < _FEW_OF_A_CLASS:
        rare = target.values[present[counts[present].argmin()]]
        notice(
            f"{sample} has only {counted(fewest, 'row')} of {rare!r}, too few to trust the "
            f"scores. {remedy}"
        )


def _can_boost(model: Any) -> bool:
    if not isinstance(model, AutoModel):
        return False
    return any(x in (DEFAULT, "boosting") for x in listed_members(model.members) if type(x) is str)


def _can_count(model: Any) -> bool:
    return isinstance(model, CountingClassifier) and model.class_weight != "balanced"
