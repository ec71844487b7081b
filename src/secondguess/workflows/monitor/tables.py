"""Reading the reference, and then the new rows as the reference was read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.evaluation.external.frozen import check_other_model
from secondguess.evaluation.external.other_models import columns_taken
from secondguess.io.datasets import Dataset, Input, ReadOptions
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError, OptionError, notice
from secondguess.runtime.options import REGRESSOR
from secondguess.table.labels import LabelIndex
from secondguess.table.schema import Schema
from secondguess.workflows.monitor import reference as references
from secondguess.workflows.monitor.reference import Reference
from secondguess.workflows.monitor.sampling import Sample, draw_sample
from secondguess.workflows.target_kind import stated_kind


@dataclass(frozen=True, eq=False)
class Tables:
    """``to_label`` is how many rows will be picked, which must then keep their spelling."""

    old: Input | None
    new: Input
    to_label: int | None
    rng: np.random.Generator

    def for_our_model(self, model: TableModel) -> tuple[Reference, Sample]:
        if self.old is None:
            known = references.from_profile(model)
        else:
            known = references.of_our_model(model, self.old, self.rng)
        return known, self._sample(known.spec)

    def for_other_model(self, model: Any) -> tuple[Reference, Sample]:
        check_other_model(model)
        old = self._reference()
        index = LabelIndex(names := columns_taken(model, list(old.X)) or [])
        spare = [x for x in old.X if index.find(x) < 0] if names and old.y is None else []
        if hasattr(model, "classes_"):
            classes = LabelIndex(list(model.classes_))
            for name in reversed(spare):
                if min(map(classes.find, old.X[name].dropna().unique()), default=-1) >= 0:
                    old = _with_target(old, name)
                    break
        known = references.of_other_model(model, old)
        new = self._sample(known.spec)
        # Any numbers could be a regressor's target, so it must be a last column that new rows lack.
        last = old.X.columns[-1]
        is_lacking = last in spare and LabelIndex(list(new.frame)).find(last) < 0
        if REGRESSOR.accepts(model) and is_lacking and old.X[last].dtype.kind in "iuf":
            known = references.of_other_model(model, _with_target(old, last))
        return known, new

    def for_columns(
        self, predicted: Any, probabilities: Any, reading: ReadOptions
    ) -> tuple[Reference, Sample]:
        def known_from(old: Sample) -> Reference:
            named = old.y if old.y is not None else pd.Series(name=str(predicted))
            return references.of_columns(old, predicted, probabilities, stated_kind(named, reading))

        known = known_from(old := self._reference())
        if old.y is not None or (last := references.last_feature(known)) is None:
            return known, self._sample(known.spec)
        # That column holds the target if the new rows lack it.
        schema = Schema(tuple(column for column in known.spec.schema if column.name != last))
        new = self._sample(replace(known.spec, schema=schema))
        if (at := LabelIndex(list(new.frame)).find(last)) >= 0:
            return known, replace(new, X=new.X.assign(**{last: new.frame.iloc[:, at].array}))
        return known_from(_with_target(old, last)), new

    def _reference(self) -> Sample:
        if self.old is None:
            raise OptionError(
                "Only a model of secondguess's carries a profile of its training rows. Give rows "
                "to compare with as --reference."
            )
        return references.read_reference(self.old, self.rng)

    def _sample(self, spec: Signature) -> Sample:
        return draw_sample(self._batches(spec), self.new.is_file, self.rng, self.to_label or 1)

    def _batches(self, spec: Signature) -> Iterator[Dataset]:
        is_copied = self.to_label and self.new.is_file and spec.schema.named
        keep = spec.schema.names if is_copied else None
        for batch in self.new.batches_like(spec, needs_target=False, keep=keep):
            if self.new.has_sampling_weights:
                raise DataError(
                    "These rows were picked for labelling, so they are no fair sample to monitor. "
                    "Give them, with their labels, to evaluate or correct."
                )
            yield replace(batch, y=None)


def _with_target(sample: Sample, name: str) -> Sample:
    notice(f"The reference's target is taken from {name!r}. Choose another with --target.")
    return replace(sample, X=sample.X.drop(columns=name), y=sample.X[name])
