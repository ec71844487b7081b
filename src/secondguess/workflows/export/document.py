"""What is said about an exported file: how to call it, and what its check found."""

from pathlib import Path

import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.io.cells.dates import MANY_ZONES
from secondguess.io.cells.numbers import SHORTENED
from secondguess.io.settings import Conventions
from secondguess.report.document import Cell, Document, Grid
from secondguess.runtime.errors import counted, listing
from secondguess.storage.onnx.checking import Agreement
from secondguess.storage.onnx.inputs import Input
from secondguess.storage.onnx.model_file import labels_of

_TYPES = {"b": "bool", "i": "int64", "f": "double", "O": "string"}
_MEANINGS = {
    "number": "a number",
    "date": "seconds since 1970",
    "time": "seconds since midnight",
    "text": "any text",
}


def export_document(
    path: Path, n_bytes: int, model: TableModel, inputs: list[Input], checks: dict[str, Agreement]
) -> Document:
    difference = max(check.difference for check in checks.values())
    n_rows = sum(check.n_rows for check in checks.values())
    size = f"{n_bytes / 1e6:,.1f} MB" if n_bytes >= 1e6 else f"{n_bytes / 1e3:.0f} kB"
    subject = "predictions, as shares of their size," if model._is_numeric else "probabilities"
    finding = (
        f"Wrote {path} ({size}). In ONNX Runtime, its {subject} differ from the model's by "
        f"at most {difference:.1g} on {counted(n_rows, 'row')}."
    )
    records = pd.DataFrame(
        [(x.name, _TYPES[x.tensor.dtype.kind], x.kind, x.column.name) for x in inputs],
        columns=["input", "type", "kind", "column"],
    )
    meanings = [_meaning(each, model.signature_.conventions) for each in inputs]
    described = zip(records["input"], records["type"], meanings, strict=True)
    checked = [(name, f"{x.n_rows:,}", f"{x.difference:.1g}") for name, x in checks.items()]
    outputs = _outputs(model)
    grids = [
        Grid(["input", "type", "holds"], [[*map(Cell, row)] for row in described], n_labels=3),
        Grid(["output", "type", "holds"], [[*map(Cell, row)] for row in outputs], n_labels=3),
        Grid(["checked on", "rows", "largest difference"], [[*map(Cell, row)] for row in checked]),
    ]
    facts = {
        "path": str(path),
        "bytes": n_bytes,
        "outputs": {name: kind for name, kind, _ in outputs},
        "checks": {name: vars(check) for name, check in checks.items()},
    }
    return Document(finding, grids, _notes(model, inputs, checks), records, facts)


def _meaning(each: Input, conventions: Conventions) -> str:
    if not each.is_used:
        return "anything: the model does not use it"
    if each.column.name in conventions.percentages:
        return "a fraction: 0.12 for 12%"
    if each.column.name in conventions.durations:
        return "a number of seconds"
    if unit := conventions.units.get(each.column.name):
        return "a number in full: 19000 for 19k" if unit == SHORTENED else f"a number of {unit!r}"
    if conventions.clocks.get(each.column.name) == MANY_ZONES:
        return "seconds since 1970, on the row's own clock"
    if each.kind != "category":
        return _MEANINGS[each.kind]
    texts = [x if len(x) <= 24 else f"{x:.21}..." for x in map(str, each.column.values)]
    return listing(texts, limit=3) or "any text"


def _outputs(model: TableModel) -> list[tuple[str, str, str]]:
    if not isinstance(model, TableClassifier):
        return [("prediction", "double", f"the estimate of {model.target_.name!r}")]
    labels, objective = labels_of(model), model._objective
    rule = "the class of least expected cost" if objective.has_costs else "the likeliest class"
    if objective.threshold is not None and objective.positive is not None:
        label = labels.tolist()[objective.positive]
        rule = f"the class: {label!r} from a probability of {objective.threshold:g}"
    classes = listing(labels[model._class_order()].tolist(), limit=6)
    return [
        ("prediction", _TYPES[labels.dtype.kind], rule),
        ("probabilities", "double", f"a column for each of {classes}"),
    ]


def _notes(model: TableModel, inputs: list[Input], checks: dict[str, Agreement]) -> list[str]:
    notes = ['Each input has the shape (rows,). A missing string is "", and a missing double NaN.']
    notes += [
        f"The column {each.column.name!r} goes in as {each.name!r}: its own name is not free."
        for each in inputs
        if each.name != each.column.name
    ]
    if any(each.kind == "date" for each in inputs):
        notes.append("Count seconds in UTC. A date that had no time zone in training is in UTC.")
    if n_ties := sum(check.n_ties for check in checks.values()):
        notes.append(
            f"On {counted(n_ties, 'row')} two predictions were all but tied, and the file gave the "
            "other one."
        )
    return notes
