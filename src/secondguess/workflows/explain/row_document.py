"""The report on an explanation of one answer."""

from typing import Any

import numpy as np

from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.plots.bars import bars_picture
from secondguess.table.labels import loose_spelling
from secondguess.workflows.explain.effects_document import method_note
from secondguess.workflows.explain.reasons import LEAST_EFFECT
from secondguess.workflows.explain.row import RowExplanation, Stage

SHOWN_COLUMNS = 10
SHOWN_CLASSES = 5


def row_document(row: RowExplanation) -> Document:
    answer = row.classes[row.answer]
    evidence: list[Part] = [*_effects(row), _ranking(row)]
    if row.stages:
        evidence.append(_verdicts(row))
    if row.rule is not None:
        evidence.append(Grid(["rule"], [[Cell(row.rule)]], "Its path in the tree"))
    errors = row.columns["error"]
    notes = [
        f"The probability of {answer!r} is {row.usual:.1%} for {row.compared_with}. The table "
        "shows the steps from there to this row's, in points. "
        + method_note(errors[errors > 0].mean() if errors.any() else 0),
    ]
    facts: dict[str, Any] = {
        "row": row.number,
        "answer": answer,
        "truth": row.truth,
        "probabilities": _by_class(row, row.probabilities),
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
    finding = (
        f"For row {row.number:,}, the answer is {answer!r} ({row.probabilities[row.answer]:.1%})"
    )
    strongest = row.columns.loc[row.columns["effect"].idxmax()]
    if strongest["effect"] >= LEAST_EFFECT:
        finding += f", above all because {_statement(strongest['column'], strongest['value'])}"
    finding += "." + _why_not_likeliest(row)
    if row.stages and (guess := row.stages[0].before.argmax()) != row.stages[-1].after.argmax():
        finding += f" The assorter's first guess, {row.classes[guess]!r}, was overruled."
    if row.truth is None:
        return finding
    is_right = row.truth == answer or loose_spelling(row.truth) == loose_spelling(answer)
    return f"{finding} " + ("That is right." if is_right else f"The file says {row.truth!r}.")


def _why_not_likeliest(row: RowExplanation) -> str:
    likeliest, objective = int(row.probabilities.argmax()), row.objective
    if likeliest == row.answer or not objective.sets_answers:
        return ""
    rule = "the class of least expected cost"
    if objective.threshold is not None and objective.positive is not None:
        rule = f"{row.classes[objective.positive]!r} from {objective.threshold:.1%}"
    return f" {row.classes[likeliest]!r} is likelier, but the model answers {rule}."


def _statement(column: str, value: str) -> str:
    return f"{column} is missing" if value == "?" else f"{column} = {value}"


def _effects(row: RowExplanation) -> list[Part]:
    shown = row.columns[row.columns["effect"].abs() >= LEAST_EFFECT][:SHOWN_COLUMNS]
    if shown.empty:
        return []
    answer = row.classes[row.answer]
    rows = [
        [Cell(column), Cell(value), Cell(f"{100 * effect:+.1f}")]
        for column, value, effect, _ in shown.itertuples(index=False)
    ]
    rest = row.columns["effect"].sum() - shown["effect"].sum()
    if abs(rest) >= LEAST_EFFECT:
        rows.append([Cell(text, "faint") for text in ["the others", "", f"{100 * rest:+.1f}"]])
    names = list(map(_statement, shown["column"], shown["value"]))
    caption = f"Blue is for {answer!r}, and orange against."
    return [
        Grid(["column", "value", "effect"], rows, f"What moved the probability of {answer!r}", 2),
        bars_picture("For and against", names, 100 * shown["effect"], "points", caption=caption),
    ]


def _ranking(row: RowExplanation) -> Grid:
    columns = {"probability": row.probabilities}
    if row.stages:
        columns = {"assorter": row.stages[0].before, "final": row.probabilities}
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
    before, after = (row.classes[chances.argmax()] for chances in (stage.before, stage.after))
    return f"kept {before!r}" if before == after else f"overruled {before!r} with {after!r}"
