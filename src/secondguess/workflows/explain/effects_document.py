"""The report on the effects of the columns, which needs no true classes."""

import numpy as np
import pandas as pd

from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words
from secondguess.report.plots.importances import MOST_COLUMNS, importances_picture
from secondguess.runtime.errors import counted
from secondguess.table.schema import find_columns
from secondguess.workflows.explain.plots import effect_picture
from secondguess.workflows.explain.table_effects import TableEffects

_PLOTTED_COLUMNS = 4


def effects_document(effects: TableEffects, description: str, itself: list[Part]) -> Document:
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
    subject = "a row's answer" if label is None else repr(label)
    subject = f"the {explainer.scale} of {subject}"
    factor, digits, unit = (1, 2, "") if explainer.method.is_log_odds else (100, 1, " points")

    names, sizes = list(records["column"]), factor * records["mean_absolute_effect"]
    first, *others = [*records["column"][sizes > 1e-6][:3]] or [None]
    finding = "On these rows, no column moves the model's answers."
    if first is not None:
        finding = f"{first} moves {subject} most, by {sizes[0]:.{digits}f}{unit} on average."
        finding += f" Next {'are' if others[1:] else 'is'} {in_words(others)}." if others else ""
    rows = [
        [Cell(name), Cell(f"{factor * size:.{digits}f}")]
        + [Cell(f"{factor * end:+z.{digits}f}") for end in ends]
        for name, size, *ends in records[:MOST_COLUMNS].itertuples(index=False)
    ]
    some = f" (the first {len(rows)} of {len(records):,})" * (len(rows) < len(records))
    title = f"Effects on {subject}{', in' + unit if unit else ''}{some}"
    evidence = [
        Grid(["column", "mean size", "lowest", "highest"], rows, title),
        importances_picture(
            names, sizes, None, f"mean size of the effect, in {unit[1:] or 'log-odds'}"
        ),
        *effect_pictures(effects, names),
        *itself,
    ]
    n_rows, error = len(effects.sample), float(found.errors[:, model._used_positions()].mean())
    drawn = f", drawn from {len(effects.table):,}" * (n_rows < len(effects.table))
    notes = [
        f"These are Shapley values of {counted(n_rows, 'row')}{drawn}, against "
        f"{counted(len(explainer.background), 'usual row')}. {method_note(error)}",
        "Add --output FILE for every row's effects, or --row N to see why one row got its answer.",
    ]
    facts = {"description": description, "rows": n_rows, "scale": explainer.scale}
    facts |= {"class": label, "error": error}
    return Document(finding, evidence, notes, records, facts)


def effect_pictures(effects: TableEffects | None, ranked: list[str]) -> list[Picture]:
    """For the first few of these columns."""
    if effects is None or not effects.has_background:
        return []
    used = set(effects.model._used_positions())
    positions = [x for x in find_columns(ranked, effects.model.schema_.names) if x in used]
    return [effect_picture(effects, position) for position in positions[:_PLOTTED_COLUMNS]]


def method_note(mean_error: float) -> str:
    if not mean_error:
        return "The effects are exact."
    return (
        f"The effects are sampled, with a 95% margin of {100 * mean_error:.2f} points on average. "
        "More --samples narrow it."
    )
