"""The model that is watched, in whichever form it came, and the rows that it is known on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.targets import check_new_classes
from secondguess.ensembles.rectifier.assorters import AsAnswered, GivenAnswers, column_labels
from secondguess.evaluation.class_columns import is_names, named_columns
from secondguess.evaluation.given import read_given
from secondguess.evaluation.new_rows import trained_share
from secondguess.io.datasets import Input, as_names, read_spec
from secondguess.io.settings import ReadSpec
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, OptionError
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import Drop, Step
from secondguess.table.schema import Column, Schema, find_columns
from secondguess.table.table import Table
from secondguess.workflows.monitor.sampling import Sample, draw_sample, some_of

MAX_ROWS = 10_000
# A trailing column with more values than this is not taken for the true classes.
_MOST_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Reference:
    """``table`` is a sample of ``n_rows`` rows, as ``model`` takes them.

    ``steps`` say which columns are compared, and in what terms. ``truth`` is -1 for a row that
    cannot be scored, and ``unscored`` says why if none can. ``held_out`` are out-of-fold answers.
    """

    model: TableClassifier
    spec: ReadSpec
    table: Table
    steps: tuple[Step, ...]
    n_rows: int
    truth: Codes
    held_out: Floats | None = None
    unscored: str = ""
    is_profile: bool = False

    @property
    def has_model(self) -> bool:
        """False where the answers stand in columns, so that no other row can be asked about."""
        return not isinstance(self.model, GivenAnswers)


def from_profile(model: TableClassifier) -> Reference:
    if (profile := model.profile_) is None:
        raise DataError(
            "This model has no profile of its training rows. Give rows to compare with as "
            "--reference, such as the file that it was tested on."
        )
    truth, held_out, unscored = np.full(len(profile.y), -1, np.int32), profile.held_out, ""
    if held_out is None:
        unscored = (
            "the model keeps no held-out answers. Fit it with train, or give labelled rows that it "
            "has not seen as --reference"
        )
    else:
        truth = np.where(held_out.any(axis=1), profile.y, truth)
    rows = (profile.sample, profile.steps, profile.n_rows)
    return Reference(model, read_spec(model), *rows, truth, held_out, unscored, is_profile=True)


def of_our_model(model: TableClassifier, source: Input, rng: np.random.Generator) -> Reference:
    spec = read_spec(model)
    sample = _draw(source.batches_like(spec, needs_target=False), source, rng)
    table = model._encode(sample.X)
    reference = _labelled(model, spec, table, model._column_steps(), sample)
    if share := trained_share(model, table):
        unscored = (
            f"the model was trained on about {share:.0%} of the reference rows. Give rows that it "
            "has not seen as --reference"
        )
        return replace(reference, truth=np.full_like(reference.truth, -1), unscored=unscored)
    return reference


def read_reference(source: Input, rng: np.random.Generator) -> Sample:
    return _draw(source.batches(needs_target=False), source, rng)


def of_other_model(model: Any, sample: Sample) -> Reference:
    table = encode(sample.X)
    names = getattr(model, "feature_names_in_", None)
    if names is not None and table.schema.named:
        table = table.select(find_columns(list(names), table.schema.names))
    elif len(table.schema) != getattr(model, "n_features_in_", len(table.schema)):
        raise DataError(
            f"The model takes {model.n_features_in_} columns, but the reference has "
            f"{len(table.schema)}. Name its true classes with --target, and others with --drop."
        )
    frozen = _fitted(AsAnswered(FrozenEstimator(model)), table, np.asarray(model.classes_).tolist())
    steps = TablePreparer()._plan(table, None).steps_
    return _labelled(frozen, _spec(table.schema, sample), table, steps, sample)


def of_columns(sample: Sample, predicted: Any, probabilities: Any) -> Reference:
    for given in (predicted, probabilities):
        names = list(given.values()) if isinstance(given, dict) else given
        if given is not None and not is_names(names):
            raise OptionError(
                "Here predicted and probabilities name columns, which both the reference and the "
                "new rows must have."
            )
    table = encode(sample.X)
    steps = TablePreparer()._plan(table, None).steps_
    if sample.y is None:
        model = _without_classes(table, predicted, probabilities)
    else:
        model = read_given(sample.X, sample.y, predicted, probabilities).model
    # Only the answers and the columns worth comparing are asked of the new rows.
    names = table.schema.names
    answers = find_columns([model.schema_[at].name for at in model.positions], names)
    kept = [at for at, step in enumerate(steps) if step.is_used or at in answers]
    moved = {old: kept.index(at) for old, at in zip(model.positions, answers, strict=True)}
    of_class = tuple(moved.get(at, -1) for at in model.probabilities)
    reader = GivenAnswers(moved.get(model.predicted), of_class, model.remainder)  # type: ignore[arg-type]
    table, steps = table.select(kept), [Drop("") if at in answers else steps[at] for at in kept]
    model = _fitted(reader, table, model.target_.values)
    return _labelled(model, _spec(table.schema, sample), table, steps, sample)


def last_feature(reference: Reference) -> str | None:
    """The last column that is compared, if it could as well hold classes."""
    used = [at for at, step in enumerate(reference.steps) if step.is_used]
    if not used or len(np.unique(reference.table.cells[:, used[-1]])) > _MOST_CLASSES:
        return None
    return reference.table.schema[used[-1]].name


def _draw(batches: Any, source: Input, rng: np.random.Generator) -> Sample:
    sample = draw_sample(batches, source.is_file, rng)
    rows = some_of(np.arange(len(sample.X)), MAX_ROWS, rng)
    y = None if sample.y is None or sample.y.isna().all() else sample.y.iloc[rows]
    return replace(sample, X=sample.X.iloc[rows], y=y)


def _spec(schema: Schema, sample: Sample) -> ReadSpec:
    name = "" if sample.y is None else str(sample.y.name)
    return ReadSpec(schema, sample.conventions, Column(name, "nominal"))


def _without_classes(table: Table, predicted: Any, probabilities: Any) -> GivenAnswers:
    """With no true classes to go by, the answers' own columns say which classes there are."""
    names = table.schema.names
    if probabilities is None:
        (at,) = find_columns([predicted], names)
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


def _fitted(model: Any, table: Table, classes: Any) -> Any:
    """A reader of answers learns nothing but the columns and the classes."""
    y = np.arange(len(classes), dtype=np.int32)
    target = Column("class", "nominal", tuple(classes))
    return model._fit_encoded(
        Examples(table.take(np.zeros(len(y), np.intp)), target, y, np.ones(len(y)))
    )


def _labelled(
    model: TableClassifier, spec: ReadSpec, table: Table, steps: list[Step], sample: Sample
) -> Reference:
    truth = np.full(len(table), -1, np.int32)
    reference = Reference(model, spec, table, tuple(steps), sample.n_rows, truth)
    if sample.y is None:
        return replace(reference, unscored="the reference has no true classes. Give --target")
    labels, codes = encode_target(pd.Series(sample.y))
    known = model.target_.codes_of(labels.values)
    truth = np.append(known, np.int32(-1))[codes]
    is_new = (codes >= 0) & (truth < 0)
    new = tuple(labels.values[code] for code in np.unique(codes[is_new]))
    check_new_classes(new, int(is_new.sum()), int((codes >= 0).sum()), model.target_)
    # The model is wrong on every row of a class that it lacks.
    return replace(reference, truth=np.where(is_new, len(model.target_.values), truth))
