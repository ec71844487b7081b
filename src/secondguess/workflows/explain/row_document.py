"""The report on an explanation of one answer."""

from typing import Any

import numpy as np

from secondguess.core.quantities import quantity_text
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.plots.bars import bars_picture
from secondguess.table.labels import loose_spelling
from secondguess.workflows.explain.row import RowExplanation, Stage

SHOWN_COLUMNS = 10
SHOWN_CLASSES = 5


def row_document(row: RowExplanation) -> Document:
    return _of_class(row) if row.target.is_nominal else _of_number(row)


def _of_number(row: RowExplanation) -> Document:
    answer, usual = float(row.outputs[0]), quantity_text(row.usual)
    finding = f"For row {row.number:,}, the predicted {row.target.name} is {quantity_text(answer)}."
    column, value, effect, _ = row.columns.iloc[0]
    if abs(effect) >= row.scale.least:
        finding += (
            f" {_statement(column, value)} moves it most: {'up' if effect > 0 else 'down'} by "
            f"{row.scale.size_text(abs(effect))}, from the usual {usual}."
        )
    if row.truth is not None:
        finding += f" The file says {quantity_text(row.truth)}."
    evidence = _effects(row, "the prediction", "Blue raises it, and orange lowers it.")
    note = _steps_note(row, f"The prediction is {usual}")
    facts = {"row": row.number, "answer": answer, "truth": row.truth, "baseline": row.usual}
    return Document(finding, evidence, [note], row.columns, facts)


def _steps_note(row: RowExplanation, start: str) -> str:
    errors, unit = row.columns["error"], row.scale.unit
    return (
        f"{start} for {row.compared_with}. The table shows the steps from there to this "
        f"row's{', in ' * bool(unit)}{unit}. "
        + row.scale.method_note(errors[errors > 0].mean() if errors.any() else 0)
    )


def _of_class(row: RowExplanation) -> Document:
    answer = row.classes[row.answer]
    subject = f"the probability of {answer!r}"
    evidence = _effects(row, subject, f"Blue is for {answer!r}, and orange against.")
    evidence.append(_ranking(row))
    if row.stages:
        evidence.append(_verdicts(row))
    if row.rule is not None:
        evidence.append(Grid(["rule"], [[Cell(row.rule)]], "Its path in the tree"))
    notes = [_steps_note(row, f"The probability of {answer!r} is {row.usual:.1%}")]
    facts: dict[str, Any] = {
        "row": row.number,
        "answer": answer,
        "truth": row.truth,
        "probabilities": _by_class(row, row.outputs),
        "usual_probability": row.usual,
        "rule": row.rule,
        "stages": [
            {
                "rectifier": stage.rectifier,
                "ranking": _by_class(row, stage.before),
                "verdict": _verdict(row, stage),
                "rule": stage.rule,
            }
            for stage in row.stages
        ],
    }
    return Document(_finding(row), evidence, notes, row.columns, facts)


def _by_class(row: RowExplanation, probabilities: np.ndarray) -> dict[str, float]:
    order = np.argsort(-probabilities, kind="stable")
    return {str(row.classes[code]): float(probabilities[code]) for code in order}


def _finding(row: RowExplanation) -> str:
    answer = row.classes[row.answer]
    finding = f"For row {row.number:,}, the answer is {answer!r} ({row.outputs[row.answer]:.1%})"
    strongest = row.columns.loc[row.columns["effect"].idxmax()]
    if strongest["effect"] >= row.scale.least:
        finding += f", above all because {_statement(strongest['column'], strongest['value'])}"
    finding += "." + _why_not_likeliest(row)
    if row.stages and (guess := row.stages[0].answers[0]) != row.stages[-1].answers[1]:
        finding += f" The assorter's first guess, {row.classes[guess]!r}, was overruled."
    if row.truth is None:
        return finding
    is_right = row.truth == answer or loose_spelling(row.truth) == loose_spelling(answer)
    return f"{finding} " + ("That is right." if is_right else f"The file says {row.truth!r}.")


def _why_not_likeliest(row: RowExplanation) -> str:
    likeliest, objective = int(row.outputs.argmax()), row.objective
    if likeliest == row.answer or not objective.sets_answers:
        return ""
    rule = "the class of least expected cost"
    if objective.threshold is not None and objective.positive is not None:
        rule = f"{row.classes[objective.positive]!r} from {objective.threshold:.1%}"
    return f" {row.classes[likeliest]!r} is likelier, but the model answers {rule}."


def _statement(column: str, value: str) -> str:
    return f"{column} is missing" if value == "?" else f"{column} = {value}"


def _effects(row: RowExplanation, subject: str, caption: str) -> list[Part]:
    shown = row.columns[row.columns["effect"].abs() >= row.scale.least][:SHOWN_COLUMNS]
    if shown.empty:
        return []
    rows = [
        [Cell(column), Cell(value), Cell(row.scale.effect_text(effect))]
        for column, value, effect, _ in shown.itertuples(index=False)
    ]
    rest = row.columns["effect"].sum() - shown["effect"].sum()
    if abs(rest) >= row.scale.least:
        rows.append(
            [Cell(text, "faint") for text in ["the others", "", row.scale.effect_text(rest)]]
        )
    names = list(map(_statement, shown["column"], shown["value"]))
    sizes, unit = row.scale.factor * shown["effect"], row.scale.unit or row.target.name
    return [
        Grid(["column", "value", "effect"], rows, f"What moved {subject}", 2),
        bars_picture("For and against", names, sizes, unit, caption=caption),
    ]


def _ranking(row: RowExplanation) -> Grid:
    columns = {"probability": row.outputs}
    if row.stages:
        columns = {"assorter": row.stages[0].before, "final": row.outputs}
    order = np.argsort(-next(iter(columns.values())), kind="stable")
    rows = [
        [
            Cell(str(row.classes[code]), "strong" if code == row.answer else "plain"),
            *(Cell(f"{probabilities[code]:.1%}") for probabilities in columns.values()),
        ]
        for place, code in enumerate(order)
        if place < SHOWN_CLASSES or code == row.answer
    ]
    return Grid(
        ["class", *columns], rows, "The assorter's ranking" if row.stages else "The classes"
    )


def _verdicts(row: RowExplanation) -> Grid:
    def rule(stage: Stage) -> str:
        if not stage.in_use:
            return "it was set aside in training, having shown no clear gain"
        if stage.rule is None:
            return "it has no rules, and overruled no row in training"
        return f"roughly: {stage.rule}" if stage.is_rough else stage.rule

    rows = [[Cell(s.rectifier), Cell(_verdict(row, s)), Cell(rule(s))] for s in row.stages]
    return Grid(["rectifier", "verdict", "rule"], rows, "What the rectifier did", n_labels=3)


def _verdict(row: RowExplanation, stage: Stage) -> str:
    before, after = (row.classes[code] for code in stage.answers)
    return f"kept {before!r}" if before == after else f"overruled {before!r} with {after!r}"
