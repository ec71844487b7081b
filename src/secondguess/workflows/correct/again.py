"""Correcting a model that was corrected before, so that corrections do not pile up.

Given the earlier labels too, the correction is made afresh from the first model, and then held
against the model in use on the rows that this never saw. Given only newer ones, it goes on top.
"""

import copy
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np

from secondguess.core.estimators.profile import row_hashes
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import Predictions
from secondguess.ensembles.correction.evidence import Evidence, is_clearly_worse, link_gain
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.ensembles.correction.old_model import OldModel
from secondguess.ensembles.correction.seen_rows import Overlap
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import DataError, notice
from secondguess.table.examples import Examples
from secondguess.table.table import Table

MIN_ROWS = 20
# Of the earlier labels: with this share the correction is made afresh, and with that none is lost.
_ENOUGH, _NEARLY_ALL = 0.5, 0.9
# An imitation learns each row's likeliest classes, and must keep this share of the gain.
_IMITATED_CLASSES, _FAITHFUL = 3, 0.75
_IMITATED_ROWS = 3000


@dataclass(frozen=True, eq=False)
class Start:
    """The model to build on, which is not the one in use if that ``is_replaced``.

    ``own_predictions`` is False if a correction that was taken off had set another threshold or
    costs. The correction learns from the ``rows``, and what it builds on knows ``n_earlier`` more.
    """

    old: OldModel
    hidden: tuple[int, ...]
    own_predictions: bool = True
    is_replaced: bool = False
    rows: Mask | slice = field(default_factory=lambda: slice(None))
    overlap: Overlap | None = None
    n_earlier: int = 0

    @property
    def uses_hidden_columns(self) -> bool:
        """Whether a correction learned from a column that is now to be left out."""
        model, columns = self.old.model, self.old.columns
        shown = model._shown() if isinstance(model, CorrectedModel) else []
        return any(columns[at] in self.hidden for at in shown)

    def without_corrections(self, *, only_empty: bool = False) -> "Start":
        model, columns = self.old.model, self.old.columns
        if not isinstance(model, CorrectedModel) or (only_empty and model.members_):
            return self
        inner = replace(
            self,
            old=OldModel(model.old.model, tuple(columns[at] for at in model.old.columns)),
            hidden=tuple(sorted({*self.hidden, *(columns[at] for at in model.hidden)})),
            own_predictions=self.own_predictions and model.own_predictions,
            is_replaced=self.is_replaced or bool(model.members_),
        )
        return inner.without_corrections(only_empty=only_empty)


def first_model(old: OldModel) -> OldModel:
    """The one under any corrections."""
    return Start(old, ()).without_corrections().old


def choose_start(given: TableModel, in_use: Start, examples: Examples, is_limited: bool) -> Start:
    """``given`` is the model as it came. A limit on changes needs the model in use at hand."""
    if not isinstance(given, CorrectedModel):
        return in_use
    hashes = row_hashes(given._prepared(in_use.old._own_table(examples.table)))
    overlap = given.seen_.overlap(hashes, given.fingerprint_, examples.times)
    in_use = replace(in_use, overlap=overlap)
    first, n_seen = in_use.without_corrections(), given.seen_.n_rows + given.seen_.n_earlier
    if not first.is_replaced:
        return first
    n_missing = round(n_seen * max(1 - overlap.share, 0))
    if overlap.new.sum() < MIN_ROWS or (overlap.share >= _ENOUGH and not is_limited):
        _tell_of_rebuilding(overlap, n_seen)
        return first
    on_top = replace(in_use.without_corrections(only_empty=True), hidden=first.hidden)
    on_top = replace(on_top, rows=overlap.new, n_earlier=n_missing)
    if is_limited:
        notice("To limit the changes, this correction goes on top of the last, and so adds to it.")
        return on_top
    notice(
        f"These rows lack the {n_seen:,} that the model was corrected from, so this correction "
        "builds on the last. Give all the labels so far for a better and smaller model."
    )
    if given._depth > 1 and (single := _imitation(given, in_use.old, examples)):
        return replace(on_top, old=replace(in_use.old, model=single), is_replaced=True)
    return on_top


def _tell_of_rebuilding(overlap: Overlap, n_seen: int) -> None:
    if overlap.new.sum() < MIN_ROWS:
        notice(
            f"The model was already corrected from these rows, and under {MIN_ROWS} are new. To "
            "correct it in another way, start from the first model."
        )
    elif overlap.share < _NEARLY_ALL:
        notice(
            f"Warning: the correction is made afresh, without about {1 - overlap.share:.0%} of the "
            f"{n_seen:,} rows that the last one had, since they are not among these."
        )
    elif not overlap.is_sure:
        notice(
            "The correction is made afresh. The model cannot tell all the rows that it learned "
            f"from, so these are taken to be all the labels so far, of which the last "
            f"{overlap.n_new:,} are new."
        )


def _imitation(model: CorrectedModel, in_use: OldModel, examples: Examples) -> TableModel | None:
    """One small correction that predicts as the model's several do, or None if it cannot.

    It learns from the model's outputs for the new rows, and for those of its profile.
    """
    first = Start(OldModel(model, tuple(range(len(model.schema_)))), ()).without_corrections()
    real = in_use._own_table(examples.table.take(np.s_[-_IMITATED_ROWS:]))
    parts = [real, *([model.profile_.sample] if model.profile_ else [])]
    table = Table(model.schema_, np.vstack([x.conform(model.schema_).cells for x in parts]))
    if model._text_readers():  # The profile has no texts, and the model's schema would lose these.
        table = real
    single = type(model)(
        first.old,
        model._objective,
        model.columns,
        model.target_,
        own_predictions=first.own_predictions,
        hidden=first.hidden,
        exposure=model.exposure,
        quick=True,
        ngrams=model.ngrams,
        embed=model.embed,
    )
    with suppress(DataError):  # Another library's model may refuse a row of the profile.
        taught = replace(_as_taught(model, table), constraints=model.constraints_)
        single._fit_encoded(taught)._remember_signature(model._signature)
        wanted, *others = (x._outputs_encoded(real) for x in (model, single, single._uncorrected()))
        left, whole = (np.square(x - wanted).sum() for x in others)
        if left <= (1 - _FAITHFUL) * whole:
            return single
    return None


def _as_taught(model: TableModel, table: Table) -> Examples:
    """A row comes once for each of its likeliest classes, with that class's chance as weight."""
    outputs = model._outputs_encoded(table)
    if model._is_numeric:
        return Examples(table, model.target_, outputs[:, 0], np.ones(len(table)))
    likeliest = np.argsort(-outputs, axis=1)[:, :_IMITATED_CLASSES]
    rows, y = np.arange(len(table)).repeat(likeliest.shape[1]), likeliest.ravel()
    return Examples(table.take(rows), model.target_, y, outputs[rows, y], rows.astype(np.int32))


def as_model_in_use(corrected: CorrectedModel, in_use: Start, examples: Examples) -> CorrectedModel:
    """A model of the same columns and objective, which predicts as the one in use does."""
    kept = copy.copy(corrected)
    kept.old, kept.own_predictions = in_use.old, in_use.own_predictions
    kept._meet_old_model(examples)
    return kept._keep_old_model()


def against_model_in_use(
    corrected: CorrectedModel, kept: CorrectedModel, examples: Examples, trial: Evidence, new: Mask
) -> Evidence | None:
    """The ``trial`` on the ``new`` rows alone, with ``kept`` in place of the first model.

    None if there are too few. A fold that learned from no new row shows nothing of their worth.
    """
    among, is_informed = new[trial.rows], np.zeros(len(new), bool)
    for train, test in trial.folds:
        is_informed[test] = new[train].sum() >= new.sum() / 8
    if (among & is_informed[trial.rows]).sum() >= MIN_ROWS / 2:
        among &= is_informed[trial.rows]
    if among.sum() < MIN_ROWS / 2:
        return None
    rows = trial.rows[among]
    weights: Floats = examples.weights[rows]

    def part(predictions: Predictions) -> Predictions:
        return replace(predictions.take(among), weights=weights)

    after = part(trial.after if corrected.members_ else trial.before)
    predicted, outputs = kept._old_predictions(examples.table.take(rows))
    return replace(
        trial,
        rows=rows,
        examples=trial.examples.take(among).with_weights(weights),
        before=replace(after, predicted=predicted, probabilities=outputs),
        after=after,
        alternatives={name: part(x) for name, x in trial.alternatives.items()},
    )


def is_worth_replacing(corrected: CorrectedModel, evidence: Evidence, is_sure: bool) -> bool:
    """A correction from more labels is presumed better, but the first model is not.

    Unless it ``is_sure`` which rows are new, the model in use may be flattered.
    """
    if not corrected.members_:
        return link_gain(corrected.link_, evidence).exceeds(1)
    return not (is_sure and is_clearly_worse(corrected.link_, evidence, corrected._follows_drift))
