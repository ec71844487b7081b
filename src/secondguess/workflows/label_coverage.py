"""How many rows have a label yet, and whether those that do can stand for the rest."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.io.labels import Labels
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import counted, listing, notice, without_notices
from secondguess.table.encoding import encode
from secondguess.table.schema import Column, find_columns
from secondguess.table.split_keys import is_among
from secondguess.table.table import Table
from secondguess.workflows.monitor.columns import Kind, column_change
from secondguess.workflows.monitor.evidence import Evidence

# The chance of a false warning, for the predictions and for all the columns.
_LEVEL = 0.005
# A difference in a smaller share of the rows changes no score by much.
_LEAST_SHARE = 0.08
_MIN_ROWS = 20


def tell_of_labels(labels: Labels | None, model: TableModel) -> None:
    """Once the rows have been read."""
    tell_of_matches(labels)
    if labels and (difference := difference_of(labels, model)):
        notice(unlike_text(difference))


def tell_of_matches(labels: Labels | None, *, with_count: bool = True) -> None:
    if labels is None or (found := labels.matches) is None or not found.n_labelled:
        return
    text = labelled_text(found.n_labelled, found.n_rows)
    if n_spare := found.n_labels - found.n_labelled:
        text += f" {counted(n_spare, 'label')} of {labels.name} found no row."
    if with_count:
        notice(text)
    if found.n_keyless:
        notice(f"No label can be found for {counted(found.n_keyless, 'row')} with no key.")
    if found.n_repeats:
        notice(
            f"Left out {counted(found.n_repeats, 'row')} with the key of an earlier one, as after "
            "a retry, so that each label counts once. If they are cases of their own, add a "
            "column to --on that tells them apart."
        )
    if found.n_conflicts:
        keys = counted(found.n_conflicts, "key")
        notice(f"Warning: left out {keys} whose labels disagree, {found.conflict}.")
    if found.near_miss:
        notice(
            "Warning: some keys differ only in letter case or leading zeros, such as "
            f"{listing(found.near_miss)}, and so do not match. Spell them alike if they are one."
        )
    values = found.labelled.parts[0][found.target].unique()
    if len(values) == 1 and min(found.n_labelled, len(found.waiting)) >= _MIN_ROWS:
        notice(
            f"Warning: every label is {listing(values.tolist())}. If the rows without a label had "
            "another outcome, add them to the labels."
        )


def labelled_text(n_labelled: int, n_rows: int) -> str:
    if n_labelled == n_rows:
        return f"All {counted(n_rows, 'row')} have a label." if n_rows > 1 else "It has a label."
    share = np.clip(n_labelled / n_rows, 0.001, 0.999)
    has = "has" if n_labelled == 1 else "have"
    return f"{n_labelled:,} of {counted(n_rows, 'row')} ({share:.1%}) {has} a label so far."


def unlike_text(difference: str) -> str:
    return (
        f"Warning: the rows that have a label are unlike the rest {difference}. What is found on "
        "them may not hold for all rows. Wait for more labels, or label a random sample."
    )


def difference_of(labels: Labels, model: TableModel) -> str:
    """As ``difference_text``. The weights of picked rows make up for theirs."""
    if (found := labels.matches) is None or labels.has_weights:
        return ""
    keys = list(labels.on)
    sides = found.labelled.parts[0], found.waiting.parts[0]
    if min(map(len, sides)) < _MIN_ROWS:
        return ""
    frame = pd.concat(sides, ignore_index=True).drop(columns=found.target)
    has_label, names = np.arange(len(frame)) < len(sides[0]), model.schema_.names
    with without_notices():
        if all(is_among(name, list(frame)) for name in names):
            table = model._encode(frame.iloc[:, find_columns(names, list(frame))])
            return difference_text(model, table, has_label, keys)
        table = encode(frame)  # The model takes columns that the table gained after it was read.
    return _largest(zip(table.schema, table.cells.T, strict=True), has_label, keys)


def difference_text(model: TableModel, table: Table, has_label: Mask, keys: list[str]) -> str:
    """As in "in 'age': most values are 20 to 30, against 20 to 70". Empty if they are alike."""
    if min(has_label.sum(), (~has_label).sum()) < _MIN_ROWS:
        return ""
    predicted, outputs = model._predict_with_outputs(table)
    if model._is_numeric or outputs.shape[1] == 2:
        name = "prediction" if model._is_numeric else f"p({model.target_.values[1]})"
        said = [(Column(name), outputs[:, -1])]
    else:
        classes = Column("prediction", "nominal", model.target_.values)
        said = [(classes, predicted * 1.0), (Column("confidence"), outputs.max(axis=1))]
    steps = zip(model._column_steps(), table.schema, table.cells.T, strict=True)
    used = ((own.name, *step.measure(own, cells)) for step, own, cells in steps if step.is_used)
    columns = ((replace(column, name=name), cells) for name, column, cells in used)
    skipped = [*keys, model._signature.time_column]
    return _largest(said, has_label, []) or _largest(columns, has_label, skipped)


def _largest(columns: Iterable[tuple[Column, Floats]], has_label: Mask, skipped: list[Any]) -> str:
    # The earlier rows get their labels first, which is no difference in itself.
    compared = [x for x in columns if x[0].kind != "date" and not is_among(x[0].name, skipped)]
    evidence = Evidence((~has_label).sum(), has_label.sum(), _LEVEL / max(len(compared), 1))
    changes = (column_change(own, x[~has_label], x[has_label], evidence) for own, x in compared)
    large = [x for x in changes if x and x.kind != Kind.MOVES_ON and x.share >= _LEAST_SHARE]
    if not large:
        return ""
    change = max(large, key=lambda change: change.share)
    return f"in {change.column!r}: {change.detail}"
