"""The effects of a table's rows, summed up column by column."""

from typing import Any

import numpy as np
import pandas as pd

from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import first_of_text, next_text
from secondguess.report.plots.bars import MOST_COLUMNS, importances_picture
from secondguess.runtime.errors import counted
from secondguess.table.schema import find_columns
from secondguess.workflows.explain.plots import axis_unit, effect_picture
from secondguess.workflows.explain.table_effects import TableEffects

_PLOTTED_COLUMNS, _WORDS_NAMED = 4, 6


def effects_summary(effects: TableEffects, n_plotted: int = _PLOTTED_COLUMNS) -> Document:
    model, found, explainer = effects.model, effects.of_sample(), effects.explainer
    records = pd.DataFrame(
        {
            "column": model.schema_.names,
            "mean_absolute_effect": np.abs(found.values).mean(axis=0),
            "lowest": found.values.min(axis=0),
            "highest": found.values.max(axis=0),
        }
    ).sort_values("mean_absolute_effect", ascending=False, kind="stable", ignore_index=True)
    label = None if effects.positive is None else model.target_.values[effects.positive]
    scale, prediction = explainer.scale, "a row's prediction" if label is None else repr(label)
    subject = f"the {scale.name} of {model.target_.name if model._is_numeric else prediction}"

    names, sizes = list(records["column"]), records["mean_absolute_effect"]
    exposure = model._exposure_column
    moves = (sizes > scale.least / 1000) & (records["column"] != exposure)
    moving = list(records["column"][moves])
    first, *others = moving[:3] or [None]
    finding = "On these rows, no column moves the model's predictions."
    if first is not None:
        size = scale.with_unit(sizes[moves].iloc[0])
        finding = "Apart from the exposure, " * (exposure in names[: names.index(first)])
        finding += f"{first} moves {subject} most, by {size} on average."
        finding += next_text(others)
    rows = [
        [Cell(name), Cell(scale.size_text(size)), *(Cell(scale.effect_text(end)) for end in ends)]
        for name, size, *ends in records[:MOST_COLUMNS].itertuples(index=False)
    ]
    some = first_of_text(len(rows), len(records))
    title = f"Effects on {subject}{', in ' * bool(scale.unit)}{scale.unit}{some}"
    evidence: list[Part] = [
        Grid(["column", "mean size", "lowest", "highest"], rows, title),
        *word_grids(effects),
        importances_picture(
            names, scale.factor * sizes, None, f"mean size of the effect, in {axis_unit(effects)}"
        ),
        *effect_pictures(effects, moving, n_plotted),
    ]
    n_rows, error = len(effects.sample), float(found.errors[:, model._used_positions()].mean())
    drawn = f", drawn from {len(effects.table):,}" * (n_rows < len(effects.table))
    notes = [
        f"These are Shapley values of {counted(n_rows, 'row')}{drawn}, against "
        f"{counted(len(explainer.background), 'usual row')}. {scale.method_note(error)}",
    ]
    facts = {"rows": n_rows, "scale": scale.name, "class": label, "error": error}
    return Document(finding, evidence, notes, records, facts | word_facts(effects))


def word_grids(effects: TableEffects | None) -> list[Grid]:
    """For a model that reads text: the words that raise and lower one output, or speak for each."""
    if effects is None or (words := effects.words).empty:
        return []
    if effects.positive is None and not effects.model._is_numeric:
        header, title = ["column", "class", "words"], "The words that matter most, by class"
        groups = words[words["share"] > 0].groupby(["column", "class"], sort=False)
        rows = [[column, str(label), _named(own)] for (column, label), own in groups]
    else:
        label = words["class"].iloc[0]
        subject = "the prediction" if effects.model._is_numeric else f"the chance of {label!r}"
        header, title = ["column", "raise it", "lower it"], f"The words that move {subject} most"
        rows = [
            [column, _named(own[own["share"] > 0]), _named(own[own["share"] < 0])]
            for column, own in words.groupby("column", sort=False)
        ]
    title += first_of_text(MOST_COLUMNS, len(rows))
    return [Grid(header, [list(map(Cell, row)) for row in rows[:MOST_COLUMNS]], title, n_labels=3)]


def word_facts(effects: TableEffects | None) -> dict[str, Any]:
    return {} if effects is None or effects.words.empty else {"words": json_records(effects.words)}


def _named(words: pd.DataFrame) -> str:
    return ", ".join(map(repr, words["words"][:_WORDS_NAMED]))


def effect_pictures(
    effects: TableEffects | None, ranked: list[str], count: int = _PLOTTED_COLUMNS
) -> list[Picture]:
    """For the first few of these columns."""
    if effects is None or not effects.has_background:
        return []
    used = set(effects.model._used_positions())
    positions = [x for x in find_columns(ranked, effects.model.schema_.names) if x in used]
    return [effect_picture(effects, position) for position in positions[:count]]
