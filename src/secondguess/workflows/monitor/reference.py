"""The model that is watched, in whichever form it came, and the rows that it is known on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.model import TableModel
from secondguess.core.given_numbers import GivenNumbers
from secondguess.core.targets import as_numbers, check_new_classes, is_quantity, read_target
from secondguess.ensembles.rectifier.assorters import AsAnswered, GivenAnswers, column_labels
from secondguess.evaluation.external.frozen import frozen, with_columns
from secondguess.evaluation.external.given import read_given
from secondguess.evaluation.external.other_models import columns_taken, count_columns
from secondguess.evaluation.external.prediction_columns import is_names, named_columns
from secondguess.evaluation.new_rows.training_overlap import trained_share
from secondguess.io.datasets import Input, as_names
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Codes, Floats, Mask, Targets
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import Drop, Step
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table
from secondguess.workflows.monitor.sampling import Sample, draw_sample, some_of

MAX_ROWS = 10_000
# A trailing column with this many more values than the answers is not taken for the true classes.
_MOST_OTHER_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Reference:
    """``table`` is a sample of ``n_rows`` rows, as ``model`` takes them.

    ``steps`` say which columns are compared, and in what terms. Only the ``scored`` rows have
    a ``truth`` and an answer, and ``unscored`` says why if none has. ``held_out`` are out-of-fold
    answers.
    """

    model: TableModel
    spec: Signature
    table: Table
    steps: tuple[Step, ...]
    n_rows: int
    truth: Targets
    scored: Mask
    held_out: Floats | None = None
    unscored: str = ""
    is_profile: bool = False

    @property
    def has_model(self) -> bool:
        """False where the answers stand in columns, so that no other row can be asked about."""
        return not self.prediction_columns

    @property
    def prediction_columns(self) -> list[int]:
        return self.model.positions if isinstance(self.model, GivenAnswers | GivenNumbers) else []

    def take(self, rows: Mask) -> "Reference":
        return replace(
            self,
            table=self.table.take(rows),
            n_rows=round(self.n_rows * rows.mean()),
            truth=self.truth[rows],
            scored=self.scored[rows],
            held_out=None if self.held_out is None else self.held_out[rows],
        )


def from_profile(model: TableModel) -> Reference:
    if (profile := model.profile_) is None:
        raise DataError(
            "This model has no profile of its training rows. Give rows to compare with as "
            "--reference, such as the file that it was tested on."
        )
    scored, held_out, unscored = np.zeros(len(profile.y), bool), profile.held_out, ""
    if held_out is None:
        unscored = (
            "the model keeps no held-out answers. Fit it with train, or give labelled rows that it "
            "has not seen as --reference"
        )
    else:
        scored |= held_out.any(axis=1)
    rows = (profile.sample, profile.steps, profile.n_rows, profile.y, scored)
    return Reference(model, model._signature, *rows, held_out, unscored, is_profile=True)


def of_our_model(model: TableModel, source: Input, rng: np.random.Generator) -> Reference:
    spec = model._signature
    sample = _draw(source.batches_like(spec, needs_target=False), source, rng)
    table = model._encode(sample.X)
    reference = _labelled(model, spec, table, model._column_steps(), sample)
    if share := trained_share(model, table):
        unscored = (
            f"the model was trained on about {share:.0%} of the reference rows. Give rows that it "
            "has not seen as --reference"
        )
        return replace(reference, scored=np.zeros(len(table), bool), unscored=unscored)
    return reference


def read_reference(source: Input, rng: np.random.Generator) -> Sample:
    return _draw(source.batches(needs_target=False), source, rng)


def of_other_model(model: Any, sample: Sample) -> Reference:
    table = encode(sample.X)
    if table.schema.named and (names := columns_taken(model, table.schema.names)):
        table = table.select(find_columns(names, table.schema.names))
    elif (count := count_columns(model)) and count != len(table.schema):
        raise DataError(
            f"The model takes {count} columns, but the reference has "
            f"{len(table.schema)}. Name its target with --target, and others with --drop."
        )
    wrapped = frozen(model, table, "target", AsAnswered)
    steps = TablePreparer()._plan(table, None).steps_
    return _labelled(wrapped, _spec(table.schema, sample, wrapped), table, steps, sample)


def of_columns(
    sample: Sample, predicted: Any, probabilities: Any, numeric: bool | None
) -> Reference:
    """``numeric`` is whether the target is a number, or None if the values must decide."""
    for given in (predicted, probabilities):
        names = list(given.values()) if isinstance(given, dict) else given
        if given is not None and not is_names(names):
            raise OptionError(
                "Here predicted and probabilities name columns, which both the reference and the "
                "new rows must have."
            )
    model = _reader(sample, predicted, probabilities, numeric)
    table = encode(with_numbers_read(sample, model).X)
    steps = TablePreparer()._plan(table, None).steps_
    # Only the answers and the columns worth comparing are asked of the new rows.
    names = table.schema.names
    answers = find_columns([model.schema_[at].name for at in model.positions], names)
    kept = [at for at, step in enumerate(steps) if step.is_used or at in answers]
    moved = {old: kept.index(at) for old, at in zip(model.positions, answers, strict=True)}
    table, steps = table.select(kept), [Drop("") if at in answers else steps[at] for at in kept]
    reader = with_columns(_moved(model, moved), table, model.target_)
    reference = _labelled(reader, _spec(table.schema, sample, reader), table, steps, sample)
    is_answered = ~np.isnan(table.cells[:, list(moved.values())]).any(axis=1)
    return replace(reference, scored=reference.scored & is_answered)


def with_numbers_read(sample: Sample, reader: TableModel) -> Sample:
    """A regressor's answers may be written as amounts, such as $1,200."""
    if not isinstance(reader, GivenNumbers):
        return sample
    name = reader.schema_[reader.predicted].name
    return replace(sample, X=sample.X.assign(**{name: np.asarray(as_numbers(sample.X[name]))}))


def last_feature(reference: Reference) -> str | None:
    """The last column that is compared, if it could as well hold the target."""
    used = [at for at, step in enumerate(reference.steps) if step.is_used]
    if not used:
        return None
    table, target = reference.table, reference.model.target_
    column, n_values = table.schema[used[-1]], len(np.unique(table.cells[:, used[-1]]))
    if target.is_nominal:
        return column.name if n_values <= len(target.values) + _MOST_OTHER_CLASSES else None
    return column.name if column.kind == "numeric" else None


def _draw(batches: Any, source: Input, rng: np.random.Generator) -> Sample:
    sample = draw_sample(batches, source.is_file, rng)
    rows = some_of(np.arange(len(sample.X)), MAX_ROWS, rng)
    y = None if sample.y is None or sample.y.isna().all() else sample.y.iloc[rows]
    return replace(sample, X=sample.X.iloc[rows], y=y)


def _spec(schema: Schema, sample: Sample, model: TableModel) -> Signature:
    name = "" if sample.y is None else str(sample.y.name)
    return Signature(schema, sample.conventions, Column(name, model.target_.kind))


def _reader(sample: Sample, predicted: Any, probabilities: Any, numeric: bool | None) -> Any:
    """With no target to go by, the answers' own columns say what it is."""
    if sample.y is not None:
        return read_given(sample.X, sample.y, predicted, probabilities, numeric=numeric).model
    table = encode(sample.X)
    names = table.schema.names
    if probabilities is None:
        (at,) = find_columns([predicted], names)
        if is_quantity(sample.X.iloc[:, at]) if numeric is None else numeric:
            return with_columns(GivenNumbers(at), table, Column("target"))
        return _fitted(GivenAnswers(at), table, column_labels(table, at)[0])
    if not isinstance(probabilities, dict):
        probabilities = named_columns(as_names(probabilities), names)
    if not isinstance(probabilities, dict):
        probabilities = {name: name for name in probabilities}
    positions, classes = find_columns(list(probabilities.values()), names), list(probabilities)
    for at in positions:
        cells = table.cells[:, at]
        if table.schema[at].kind != "numeric" or (cells < 0).any() or (cells > 1).any():
            raise DataError(f"{names[at]!r} should hold probabilities, which lie from 0 to 1.")
    if len(positions) == 1:
        return _fitted(GivenAnswers(None, (*positions, -1), 1), table, [*classes, "any other"])
    return _fitted(GivenAnswers(None, tuple(positions)), table, classes)


def _fitted(reader: GivenAnswers, table: Table, classes: Any) -> TableModel:
    return with_columns(reader, table, Column("class", "nominal", tuple(classes)))


def _moved(reader: GivenAnswers | GivenNumbers, places: dict[int, int]) -> TableModel:
    """An unfitted reader of the same columns, in their new places."""
    if isinstance(reader, GivenNumbers):
        return GivenNumbers(places[reader.predicted])
    predicted = None if reader.predicted is None else places[reader.predicted]
    of_class = tuple(places.get(at, -1) for at in reader.probabilities)
    return GivenAnswers(predicted, of_class, reader.remainder)


def _labelled(
    model: TableModel, spec: Signature, table: Table, steps: list[Step], sample: Sample
) -> Reference:
    rows, target = (model, spec, table, tuple(steps), sample.n_rows), model.target_
    if sample.y is None:
        unscored = f"the reference has no true {true_noun(model)}. Give --target"
        return Reference(
            *rows, np.zeros(len(table), np.int32), np.zeros(len(table), bool), None, unscored
        )
    labels, truth, scored = read_target(pd.Series(sample.y), model._is_numeric)
    return Reference(
        *rows, _in_codes_of(target, labels, truth) if target.is_nominal else truth, scored
    )


def _in_codes_of(known: Column, labels: Column, codes: Any) -> Codes:
    truth = np.append(known.codes_of(labels.values), np.int32(-1))[codes]
    is_new = (codes >= 0) & (truth < 0)
    new = tuple(labels.values[code] for code in np.unique(codes[is_new]))
    check_new_classes(new, int(is_new.sum()), int((codes >= 0).sum()), known)
    # The model is wrong on every row of a class that it lacks.
    return np.where(is_new, len(known.values), truth)


def true_noun(model: TableModel) -> str:
    return "values" if model._is_numeric else "classes"
