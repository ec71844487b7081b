"""The effects of a table's rows, summed up column by column."""

import numpy as np
import pandas as pd

from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words
from secondguess.report.plots.bars import MOST_COLUMNS, importances_picture
from secondguess.runtime.errors import counted
from secondguess.table.schema import find_columns
from secondguess.workflows.explain.explainer import TableEffects
from secondguess.workflows.explain.plots import axis_unit, effect_picture

_PLOTTED_COLUMNS = 4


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
    first, *others = [*records["column"][sizes > scale.least / 1000][:3]] or [None]
    finding = "On these rows, no column moves the model's predictions."
    if first is not None:
        finding = f"{first} moves {subject} most, by {scale.with_unit(sizes[0])} on average."
        finding += f" Next {'are' if others[1:] else 'is'} {in_words(others)}." if others else ""
    rows = [
        [Cell(name), Cell(scale.size_text(size)), *(Cell(scale.effect_text(end)) for end in ends)]
        for name, size, *ends in records[:MOST_COLUMNS].itertuples(index=False)
    ]
    some = f" (the first {len(rows)} of {len(records):,})" * (len(rows) < len(records))
    title = f"Effects on {subject}{', in ' * bool(scale.unit)}{scale.unit}{some}"
    evidence: list[Part] = [
        Grid(["column", "mean size", "lowest", "highest"], rows, title),
        importances_picture(
            names, scale.factor * sizes, None, f"mean size of the effect, in {axis_unit(effects)}"
        ),
        *effect_pictures(effects, names, n_plotted),
    ]
    n_rows, error = len(effects.sample), float(found.errors[:, model._used_positions()].mean())
    drawn = f", drawn from {len(effects.table):,}" * (n_rows < len(effects.table))
    notes = [
        f"These are Shapley values of {counted(n_rows, 'row')}{drawn}, against "
        f"{counted(len(explainer.background), 'usual row')}. {scale.method_note(error)}",
    ]
    facts = {"rows": n_rows, "scale": scale.name, "class": label, "error": error}
    return Document(finding, evidence, notes, records, facts)


def effect_pictures(
    effects: TableEffects | None, ranked: list[str], count: int = _PLOTTED_COLUMNS
) -> list[Picture]:
    """For the first few of these columns."""
    if effects is None or not effects.has_background:
        return []
    used = set(effects.model._used_positions())
    positions = [x for x in find_columns(ranked, effects.model.schema_.names) if x in used]
    return [effect_picture(effects, position) for position in positions[:count]]
