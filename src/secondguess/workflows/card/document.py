"""A model card, put together from its chapters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.monotone import constraints_of
from secondguess.core.model import TableModel
from secondguess.report.document import Chapter, Cover, Document, Listing, Part
from secondguess.runtime.errors import listing
from secondguess.storage.held_rows import row_holders
from secondguess.table.table import Table
from secondguess.workflows.card.description import identity, inputs_chapter, purpose, rules_chapter
from secondguess.workflows.card.validation import SCORES, Validation
from secondguess.workflows.explain.explainer import class_of_interest
from secondguess.workflows.explain.reasons import Topic
from secondguess.workflows.explain.summary import effects_summary
from secondguess.workflows.explain.table_effects import TableEffects

_PLOTTED_COLUMNS = 6
_EFFECTS = "What each main column does"
_OWN_ACCOUNT = (
    "This is the model's own account. Any score in it guided the fitting and allows for no "
    "threshold, so go by those above."
)
_NOT_VALIDATED = (
    "The model's file holds no record of how it was validated. Give explain labelled rows that "
    "the model has not seen, and this card will have their scores."
)


def model_card(
    model: TableModel,
    topics: list[Topic],
    validations: Sequence[Validation],
    effects: Chapter,
    itself: Sequence[Part] = (),
    limits: Sequence[str] = (),
) -> Document:
    """The first of the ``validations`` gives the headline. ``itself`` has the model's pictures."""
    checked = [part for x in validations for part in (x.scores, x.calibration, x.subgroups)]
    inside = [*itself, Listing(model.describe())]
    chapters = [
        inputs_chapter(model),
        *(checked or [Chapter(SCORES, [_NOT_VALIDATED], [])]),
        effects,
        rules_chapter(model, topics),
        Chapter("Limits", [], [], [*limits, *_limits(model, validations)]),
        Chapter("What it learned", [_OWN_ACCOUNT], inside),
    ]
    return Document(
        validations[0].finding if validations else "",
        [],
        [],
        pd.DataFrame(),
        cover=Cover("model card", purpose(model), identity(model)),
        chapters=[x for x in chapters if x.paragraphs or x.parts or x.points],
    )


def usual_effects(
    model: TableModel,
    rows: Table | None,
    positive: Any,
    n_samples: int | None,
    seed: int,
    n_jobs: int | None,
) -> TableEffects | None:
    """Of these rows, or else of the profile's."""
    if rows is None and model.profile_ is not None:
        rows = model.profile_.scored_sample
    if rows is None:
        return None
    code = class_of_interest(model, positive) if isinstance(model, TableClassifier) else None
    return TableEffects(model, rows, pd.RangeIndex(len(rows)), code, rows, n_samples, seed, n_jobs)


def effects_chapter(effects: TableEffects | None) -> Chapter:
    if effects is None or not effects.has_background:
        words = "Effects need usual rows, and the model keeps none. Give some as --reference."
        return Chapter(_EFFECTS, [words], [])
    profile, unit = effects.model.profile_, ""
    is_made_up = (
        profile and profile.origin == "synthetic" and effects.table is profile.scored_sample
    )
    if name := effects.model._exposure_column:
        effects, unit = _at_one_unit(effects, name), f" In all of them, {name!r} is set to 1."
    summary = effects_summary(effects, _PLOTTED_COLUMNS)
    method = (
        "A column's effect is how far it moves a row's prediction from that of usual rows. "
        + summary.notes[0].removesuffix(" More --samples narrow it.")
        + " The rows are synthetic ones, made to be like those of training." * bool(is_made_up)
        + unit
    )
    return Chapter(_EFFECTS, [summary.finding, method], summary.evidence)


def _at_one_unit(effects: TableEffects, exposure: str) -> TableEffects:
    """Or the exposure would scale every other column's effect, and hide its shape."""

    def at_one(table: Table) -> Table:
        cells = table.cells.copy()
        cells[:, table.schema.names.index(exposure)] = 1
        return Table(table.schema, cells)

    profile = effects.model.profile_
    usual = profile.scored_sample if effects.reference is None and profile else effects.reference
    assert usual is not None
    return replace(effects, table=at_one(effects.table), reference=at_one(usual))


def _limits(model: TableModel, validations: Sequence[Validation]) -> list[str]:
    limits = [x.removeprefix("Warning: ") for each in validations for x in each.limits]
    if (constraints := constraints_of(model)) and constraints.contradicted:
        limits.append(
            f"The data contradict the constraint on {listing(constraints.contradicted)}, so some "
            "rows are misjudged on purpose."
        )
    if not any(each.subgroups.parts for each in validations):
        limits.append("No figures were compared between groups of rows. --by COLUMN adds them.")
    if list(row_holders(model)):
        limits.append("The model may hold training rows, so share it only as you would the table.")
    limits += [
        "Scores hold for rows like those that were scored. They say nothing of other populations, "
        "of values beyond those of training, or of a world that has since changed.",
        "Effects and reasons say what the model relies on, not what causes the outcome. A column "
        "that is left out may still act through others that go with it.",
    ]
    return [x[:1].upper() + x[1:] for x in dict.fromkeys(limits)]
