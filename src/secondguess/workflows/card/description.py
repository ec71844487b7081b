"""The chapters of a model card that the model itself gives: its job, columns, rules and limits."""

import numpy as np

from secondguess.core.effects.shapley import outputs_in_use
from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.monotone import constraints_of
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.profile import ColumnSummary
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import loss_of
from secondguess.external.fitted import version_of
from secondguess.model_text.names import model_name
from secondguess.report.constraints import constraints_finding, constraints_grids, constraints_notes
from secondguess.report.document import Cell, Chapter, Grid, Part
from secondguess.report.numbers import first_of_text, share_text
from secondguess.report.plots.style import shortened
from secondguess.report.related import related_parts
from secondguess.runtime.errors import counted, listing
from secondguess.table.preparing.steps import KEEP
from secondguess.workflows.explain.reasons import Topic

_MOST_COLUMNS, _MOST_NAMES, _MOST_VALUES, _LONGEST_VALUE = 150, 30, 4, 30
_KINDS = {"numeric": "number", "nominal": "category"}


def purpose(model: TableModel) -> str:
    """A sentence, for the card's title."""
    name, objective = repr(model.target_.name), model._objective
    if model._is_numeric:
        level = loss_of(objective).quantile
        what = {None: name, 0.5: f"the median of {name}"}.get(level)
        what = what or f"the {level:g} quantile of {name}"
    elif objective.positive is None or not model._has_probabilities:
        what = f"which of {outputs_in_use(model).sum()} classes {name} is"
    else:
        what = f"whether {name} is {model.target_.values[objective.positive]!r}"
    return f"This model predicts {what}, from {counted(len(model._used_positions()), 'column')}."


def identity(model: TableModel) -> dict[str, str]:
    """Another library's model has no version."""
    if not model._saw_training:
        return {"Model": model._name}
    chosen = model.estimator_ if isinstance(model, PreparedModel) else model
    created, n_rows = model.created_at_, model.n_training_rows_
    rows = "Rows of the correction" if model.parent_ else "Training rows"
    known = {
        "Model": model_name(chosen) or member_name(chosen),
        "Version": version_of(model),
        "Made from": model.parent_,
        "Fitted": created and f"{created:%Y-%m-%d %H:%M} UTC",
        rows: n_rows and f"{n_rows:,}",
    }
    return {name: text for name, text in known.items() if text}


def inputs_chapter(model: TableModel) -> Chapter:
    parts = [_columns_grid(model), *related_parts(model._signature.related)[:1]]
    words = [_output_sentences(model), _left_out_sentences(model)]
    return Chapter("What it predicts, and from what", list(filter(None, words)), parts)


def _output_sentences(model: TableModel) -> str:
    objective, target = model._objective, model.target_
    if model._is_numeric:
        loss, exposure = loss_of(objective), model._exposure_column
        words = f"It gives each row a number, in the units of {target.name!r}."
        words += f" That number is a rate times {exposure!r}." * bool(exposure)
        return words + f" It was fitted under the loss {loss.option}." * model._knows_loss
    classes = listing([target.values[x] for x in np.flatnonzero(outputs_in_use(model))], limit=12)
    if not model._has_probabilities:
        return f"It gives each row one of the classes {classes}."
    rule = "the likeliest"
    if objective.positive is not None and objective.threshold is not None:
        label = target.values[objective.positive]
        rule = f"{label!r} from a probability of {objective.threshold:g}"
    elif objective.has_costs:
        rule = "the class of least expected cost"
    words = f"It gives each row a probability for each of {classes}, and predicts {rule}."
    if objective.costs is not None:
        words += " A miss is taken to cost {:g}, and a false alarm {:g}.".format(*objective.costs)
    return words


def _left_out_sentences(model: TableModel) -> str:
    signature, used = model._signature, set(model._used_positions())
    steps = enumerate(zip(model.schema_.names, model._column_steps(), strict=False))
    dropped = [x.explain(name) for at, (name, x) in steps if at not in used and x != KEEP]
    words = []
    if signature.left_out:
        words.append(f"It does not use {listing(signature.left_out, limit=_MOST_NAMES)}.")
    if signature.group_column:
        words.append(f"{signature.group_column!r} only says which rows belong together.")
    if signature.weight_column:
        words.append(f"{signature.weight_column!r} only says how much each row counts.")
    return " ".join([*words, *dropped[:_MOST_NAMES]])


def _columns_grid(model: TableModel) -> Grid:
    used, profile = model._used_positions(), model.profile_
    summaries = {x.position: x for x in profile.summaries} if profile else {}
    rows = []
    for at in used[:_MOST_COLUMNS]:
        column, summary = model.schema_[at], summaries.get(at)
        texts = [column.name, _KINDS.get(column.kind, column.kind)]
        if summary and summary.column.name == column.name:
            kind = summary.column.kind
            texts = [column.name, _KINDS.get(kind, kind), _values(summary)]
            texts.append(share_text(summary.missing_share) if summary.missing_share else "none")
        elif summary:  # Text, of which the profile has only a measure.
            texts = [column.name, "text", "", ""]
        elif summaries:
            texts += ["", ""]
        rows.append([*map(Cell, texts)])
    header = ["column", "kind", *["values in training", "missing"] * bool(summaries)]
    some = first_of_text(len(rows), len(used))
    return Grid(header, rows, f"The columns{some}", n_labels=3)


def _values(summary: ColumnSummary) -> str:
    column = summary.column
    if summary.counts is None:
        if np.isnan(summary.low):
            return ""
        # The profile has rounded them outwards, so a date's hour means nothing.
        low, high = (column.spell(x).split()[0] for x in (summary.low, summary.high))
        return low if low == high else f"within {low} to {high}"
    commonest = np.argsort(-summary.counts, kind="stable")[: np.count_nonzero(summary.counts)]
    shown = [shortened(column.spell(code), _LONGEST_VALUE) for code in commonest[:_MOST_VALUES]]
    rest = len(commonest) - len(shown)
    return ", ".join(shown) + f" and {rest:,} more" * bool(rest)


def rules_chapter(model: TableModel, topics: list[Topic]) -> Chapter:
    constraints, names = constraints_of(model), model.schema_.names
    words = [
        "No column is constrained, so each may move the prediction up in one row and down in "
        "another."
    ]
    if constraints is not None:
        promise = (
            "These hold for any values, seen in training or not, while the other columns stay as "
            "they are. A missing value has no place in a column's order."
        )
        words = [promise + constraints_finding(constraints), *constraints_notes(constraints)]
    parts: list[Part] = constraints_grids(constraints, model.target_.name)
    used, given = set(model._used_positions()), {at for x in topics for at in x.positions}
    if withheld := [names[at] for at in sorted(used - given)]:
        words.append(f"Used, but never given as a reason: {listing(withheld, limit=_MOST_NAMES)}.")
    groups = [
        [Cell(topic.words), Cell(", ".join(names[at] for at in topic.positions))]
        for topic in topics
        if topic.words
    ]
    if groups:
        parts.append(Grid(["reason", "columns"], groups, "Columns given as one reason", n_labels=2))
    return Chapter("Constraints and reasons", words, parts)
