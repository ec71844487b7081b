"""The rows that the watched model is known on."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.core.targets import check_new_classes, read_target
from secondguess.evaluation.new_rows import trained_share
from secondguess.external.fitted import Fitted
from secondguess.external.given import ANY_OTHER
from secondguess.io.datasets import Dataset, Input
from secondguess.io.served import LogFields
from secondguess.io.settings import SAMPLING_WEIGHT
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Codes, Floats, Mask, Targets
from secondguess.runtime.errors import DataError, notice
from secondguess.table.encoding import as_pandas, encode, encode_like
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import Drop, Step
from secondguess.table.schema import Column, LabelIndex, Schema
from secondguess.table.split_keys import is_among
from secondguess.table.table import Table
from secondguess.workflows.labelled import predicted_rows
from secondguess.workflows.monitor.sampling import DrawnRows, draw_new_rows, draw_sample, some_of

MAX_ROWS = 10_000
# A trailing column with this many more values than there are classes is not taken for the target.
_MOST_OTHER_CLASSES = 50


@dataclass(frozen=True, eq=False)
class Reference:
    """``table`` is a sample of ``n_rows`` rows, as ``model`` takes them. Columns of given
    predictions are followed by those that they may depend on.

    ``steps`` say which columns are compared, and in what terms. Only the ``scored`` rows have
    both a ``truth`` and a fair prediction, and ``unscored`` says why if none has. ``held_out`` are
    out-of-fold predictions, and ``figures`` those of all the rows, as a profile has them.
    """

    model: TableModel
    signature: Signature
    table: Table
    steps: tuple[Step, ...]
    n_rows: int
    truth: Targets
    has_truth: Mask
    scored: Mask
    weights: Floats
    held_out: Floats | None = None
    unscored: str = ""
    is_profile: bool = False
    figures: dict[str, float] = field(default_factory=dict)

    @property
    def is_synthetic(self) -> bool:
        profile = self.model.profile_ if self.is_profile else None
        return profile is not None and profile.origin == "synthetic"

    def encode(self, X: Any) -> Table:
        """New rows, with the columns of ``table``."""
        own, schema = self.model._encode(X), self.table.schema
        if len(own.schema) == len(schema):
            return own
        others = encode_like(X, Schema(schema.columns[len(own.schema) :]))
        return own.with_columns(others.schema.columns, others.cells)

    def take(self, rows: Mask) -> "Reference":
        return replace(
            self,
            table=self.table.take(rows),
            n_rows=round(self.n_rows * rows.mean()),
            truth=self.truth[rows],
            has_truth=self.has_truth[rows],
            scored=self.scored[rows],
            weights=self.weights[rows],
            held_out=None if self.held_out is None else self.held_out[rows],
            figures={},
        )


def _from_profile(model: TableModel) -> Reference:
    if (profile := model.profile_) is None:
        raise DataError(
            "This model has no profile of its training rows. Give rows to compare with as "
            "--reference, such as the file that it was tested on."
        )
    scored, held_out, unscored = np.zeros(len(profile.y), bool), profile.held_out, ""
    if held_out is None:
        unscored = (
            "the model keeps no held-out predictions. Fit it with train, or give labelled rows "
            "that it has not seen as --reference"
        )
    else:
        scored |= held_out.any(axis=1)
    rows, weights = (profile.scored_sample, profile.steps, profile.n_rows), np.ones(len(scored))
    known = (profile.y, np.ones(len(scored), bool), scored, weights)
    return Reference(
        model, model._signature, *rows, *known, held_out, unscored, True, profile.figures
    )


def read_tables(
    fit: Callable[[Input | None], Fitted],
    old: Input | None,
    new: Input,
    to_label: int | None,
    rng: np.random.Generator,
) -> tuple[Reference, DrawnRows]:
    """``fit`` is ``as_fitted`` for the model."""

    def new_rows(signature: Signature) -> DrawnRows:
        if old and old.target is not None and signature.target and not new.labels:
            signature = replace(signature, target=replace(signature.target, name=str(old.target)))
        return draw_new_rows(new, signature, to_label, rng)

    model, source = fit(old)
    if old is None:
        return (known := _from_profile(model)), new_rows(known.signature)
    rows = _draw(model, source, rng)
    known = _from_rows(model, rows)
    name = None if rows.y is not None or model._saw_training else _likely_target(known, rows)
    if name is None:
        return known, new_rows(known.signature)
    schema = known.signature.schema
    others = replace(schema, columns=tuple(column for column in schema if column.name != name))
    sample = new_rows(replace(known.signature, schema=others))
    at = LabelIndex(list(sample.frame)).find(name)
    if at >= 0 and not _holds_classes(model, rows.X[name]):  # New rows would lack a target.
        cells = {name: sample.frame.iloc[:, at].array} if name in schema.names else {}
        return known, replace(sample, X=sample.X.assign(**cells))
    notice(f"The reference's target is taken from {name!r}. Choose another with --target.")
    model, source = fit(source.changed(y=name, drop=old.drop))
    if at >= 0 and sample.y is None:
        data = Dataset(sample.X, sample.frame.iloc[:, at], frame=sample.frame)
        sample = replace(sample, y=data.y, labelled=draw_sample([data], False, rng).labelled)
    return _from_rows(model, _draw(model, source, rng)), sample


def _draw(model: TableModel, source: Input, rng: np.random.Generator) -> DrawnRows:
    """Its ``frame`` has the rows' weights."""

    def with_weights(data: Dataset) -> Dataset:
        weights = 1.0 if data.weights is None else np.asarray(data.weights)
        return replace(data, frame=as_pandas(data.frame).assign(**{SAMPLING_WEIGHT: weights}))

    others = model.schema_.named and not model._saw_training
    batches = source.streamed().batches_like(model._signature, needs_target=False, others=others)
    sample = draw_sample(map(with_weights, batches), source.is_file, rng)
    rows = some_of(np.arange(len(sample.X)), MAX_ROWS, rng)
    y = None if sample.y is None or sample.y.isna().all() else sample.y.iloc[rows]
    return replace(sample, X=sample.X.iloc[rows], y=y, frame=sample.frame.iloc[rows])


def _from_rows(model: TableModel, sample: DrawnRows) -> Reference:
    table, signature = model._encode(sample.X), model._signature
    steps = model._column_steps()
    if model._prediction_columns:
        of_log = [x for x in LogFields.among(sample.frame).names if x in sample.X]
        steps, others = (
            [Drop("")] * len(steps),
            sample.X.drop(columns=[*model.schema_.names, *of_log]),
        )
        if others.shape[1]:
            # Only the columns worth comparing are asked of the new rows.
            plan = TablePreparer()._plan(behind := encode(others), None).steps_
            behind = behind.select([at for at, step in enumerate(plan) if step.is_used])
            table = table.with_columns(behind.schema.columns, behind.cells)
            steps += [step for step in plan if step.is_used]
        signature = replace(signature, schema=table.schema)
    elif not model._saw_training:
        steps = TablePreparer()._plan(table, None).steps_
    weights, unscored = sample.frame[SAMPLING_WEIGHT].to_numpy(float), ""
    truth: Targets = np.zeros(len(table), np.int32)
    has_truth = np.zeros(len(table), bool)
    if sample.y is None:
        unscored = f"the reference has no true {true_noun(model)}. Give --target"
        if not model._saw_training:
            signature = replace(signature, target=replace(model.target_, name=""))
    else:
        truth, has_truth = encode_truth(model, sample.y)
    if share := trained_share(model, table):
        unscored = (
            f"the model was trained on about {share:.0%} of the reference rows. Give rows that it "
            "has not seen as --reference"
        )
    has_truth = has_truth & (weights > 0)
    scored = has_truth & predicted_rows(model, table) & (not unscored)
    rows = (table, tuple(steps), sample.n_rows, truth, has_truth, scored, weights)
    return Reference(model, signature, *rows, unscored=unscored)


def _likely_target(known: Reference, rows: DrawnRows) -> str | None:
    """A column that the model does not take: the last of its classes, or else the last of all."""
    model, frame = known.model, rows.X
    spare = [x for x in frame if isinstance(x, str) and not is_among(x, model.schema_.names)]
    if model._prediction_columns:
        spare = [name for name in spare if name in known.table.schema.names]
    if not (spare and model.schema_.named):
        return None
    if found := [name for name in spare if _holds_classes(model, frame[name])]:
        return found[-1]
    cells, n_classes = frame[spare[-1]], len(model.target_.values)
    if model._is_numeric:
        fits = cells.dtype.kind in "iuf"
    elif model._prediction_columns:
        fits = cells.nunique() <= n_classes + _MOST_OTHER_CLASSES
    else:  # A bare booster's classes have no names.
        fits = not model._decides and cells.nunique() == n_classes
    return spare[-1] if fits else None


def _holds_classes(model: TableModel, cells: pd.Series) -> bool:
    if model._is_numeric or model._prediction_columns or not model._decides:
        return False
    return bool(min(model.target_.codes_of(cells.dropna().unique().tolist()), default=-1) >= 0)


def encode_truth(model: TableModel, y: pd.Series) -> tuple[Targets, Mask]:
    """In the model's terms, and which rows have a value."""
    labels, truth, is_known = read_target(pd.Series(y), model._is_numeric)
    return truth if model._is_numeric else _in_codes_of(model.target_, labels, truth), is_known


def _in_codes_of(known: Column, labels: Column, codes: Any) -> Codes:
    own = known.codes_of(labels.values)
    if known.values[1:] == (ANY_OTHER,):
        own[own < 0] = 1
    truth = np.append(own, np.int32(-1))[codes]
    is_new = (codes >= 0) & (truth < 0)
    new = tuple(labels.values[code] for code in np.unique(codes[is_new]))
    check_new_classes(new, int(is_new.sum()), int((codes >= 0).sum()), known)
    # The model is wrong on every row of a class that it lacks.
    return np.where(is_new, len(known.values), truth)


def true_noun(model: TableModel) -> str:
    return "values" if model._is_numeric else "classes"
