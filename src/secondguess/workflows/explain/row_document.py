"""The report on one row's prediction."""

from typing import Any

import numpy as np

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.plots.bars import bars_picture
from secondguess.table.schema import loose_spelling
from secondguess.workflows.explain.row import RowExplanation, Stage, statement
from secondguess.workflows.explain.words import quoted

SHOWN_COLUMNS = 10
SHOWN_CLASSES = 5


def row_document(row: RowExplanation) -> Document:
    return _of_class(row) if row.target.is_nominal else _of_number(row)


def _of_number(row: RowExplanation) -> Document:
    prediction, usual = float(row.outputs[0]), quantity_text(row.usual)
    finding = (
        f"For row {row.number:,}, the predicted {row.target.name} is {quantity_text(prediction)}."
    )
    if row.reason:
        effect = row.reason.effect
        apart = " Apart from the exposure," * row.has_exposure
        finding += (
            f"{apart} {row.reason} moves it most: {'up' if effect > 0 else 'down'} by "
            f"{row.scale.size_text(abs(effect))}, from the usual {usual}."
        )
    if row.truth is not None:
        finding += f" The file says {quantity_text(row.truth)}."
    evidence = _effects(row, "the prediction", "Blue raises it, and orange lowers it.")
    note = _steps_note(row, f"The prediction is {usual}")
    facts = {"row": row.number, "answer": prediction, "truth": row.truth, "baseline": row.usual}
    return Document(finding, evidence, [note], row.columns, facts | _word_facts(row))


def _steps_note(row: RowExplanation, start: str) -> str:
    errors, unit = row.columns["error"], row.scale.unit
    return (
        f"{start} for {row.compared_with}. The table shows the steps from there to this "
        f"row's{', in ' * bool(unit)}{unit}. "
        + row.scale.method_note(errors[errors > 0].mean() if errors.any() else 0)
    )


def _of_class(row: RowExplanation) -> Document:
    prediction, explained = row.classes[row.prediction], row.classes[row.explained]
    subject = f"the probability of {explained!r}"
    evidence = _effects(row, subject, f"Blue is for {explained!r}, and orange against.")
    evidence.append(_ranking(row))
    if row.stages:
        evidence.append(_verdicts(row))
    if row.rule is not None:
        evidence.append(Grid(["rule"], [[Cell(row.rule)]], "Its path in the tree"))
    notes = [_steps_note(row, f"The probability of {explained!r} is {row.usual:.1%}")]
    facts: dict[str, Any] = {
        "row": row.number,
        "answer": prediction,
        "explained_class": explained,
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
    return Document(_finding(row), evidence, notes, row.columns, facts | _word_facts(row))


def _by_class(row: RowExplanation, probabilities: np.ndarray) -> dict[str, float]:
    order = np.argsort(-probabilities, kind="stable")
    return {str(row.classes[code]): float(probabilities[code]) for code in order}


def _finding(row: RowExplanation) -> str:
    prediction = row.classes[row.prediction]
    chance = row.outputs[row.prediction]
    finding = f"For row {row.number:,}, the prediction is {prediction!r} ({chance:.1%})"
    finding += _because(row) + _why_not_likeliest(row)
    if row.stages and (guess := row.stages[0].predictions[0]) != row.stages[-1].predictions[1]:
        finding += f" The assorter's first guess, {row.classes[guess]!r}, was overruled."
    if row.truth is None:
        return finding
    is_right = row.truth == prediction or loose_spelling(row.truth) == loose_spelling(prediction)
    return f"{finding} " + ("That is right." if is_right else f"The file says {row.truth!r}.")


def _because(row: RowExplanation) -> str:
    """The end of the sentence that gives the prediction."""
    reason = row.reason
    if row.explained != row.prediction:
        other = f"{row.classes[row.explained]!r} ({row.outputs[row.explained]:.1%})"
        return f". The chief reason for {other}: {reason}." if reason else "."
    if reason is None:
        return "."
    return f", above all because {'of ' * reason.is_own}{reason}."


def _why_not_likeliest(row: RowExplanation) -> str:
    likeliest, objective = int(row.outputs.argmax()), row.objective
    if likeliest == row.prediction or not objective.sets_predictions:
        return ""
    rule = "the class of least expected cost"
    if objective.threshold is not None and objective.positive is not None:
        rule = f"{row.classes[objective.positive]!r} from {objective.threshold:.1%}"
    return f" {row.classes[likeliest]!r} is likelier, but the model predicts {rule}."


def _effects(row: RowExplanation, subject: str, caption: str) -> list[Part]:
    shown = row.columns[row.columns["effect"].abs() >= row.scale.least][:SHOWN_COLUMNS]
    if shown.empty:
        return []
    rows = [
        [Cell(column), Cell(row.of_texts.get(column, value)), Cell(row.scale.effect_text(effect))]
        for column, value, effect, _ in shown.itertuples(index=False)
    ]
    rest = row.columns["effect"].sum() - shown["effect"].sum()
    if abs(rest) >= row.scale.least:
        rows.append(
            [Cell(text, "faint") for text in ["the others", "", row.scale.effect_text(rest)]]
        )
    names = [statement(*x, row.of_texts) for x in zip(shown["column"], shown["value"], strict=True)]
    sizes, unit = row.scale.factor * shown["effect"], row.scale.unit or row.target.name
    return [
        Grid(["column", "value", "effect"], rows, f"What moved {subject}", 2),
        *_words(row),
        bars_picture("For and against", names, sizes, unit, caption=caption),
    ]


def _words(row: RowExplanation) -> list[Grid]:
    rows = [
        [Cell(name), *(Cell(quoted(side)) for side in wording)]
        for name, wording in row.wordings.items()
        if any(wording)
    ]
    header = ["column", "raise it", "lower it"]
    return [Grid(header, rows, "The words that matter", n_labels=3)] * bool(rows)


def _word_facts(row: RowExplanation) -> dict[str, Any]:
    words = {
        name: {"for": dict(raising), "against": dict(lowering)}
        for name, (raising, lowering) in row.wordings.items()
    }
    return {"words": words} if words else {}


def _ranking(row: RowExplanation) -> Grid:
    columns = {"probability": row.outputs}
    if row.stages:
        columns = {"assorter": row.stages[0].before, "final": row.outputs}
    order = np.argsort(-next(iter(columns.values())), kind="stable")
    rows = [
        [
            Cell(str(row.classes[code]), "strong" if code == row.prediction else "plain"),
            *(Cell(f"{probabilities[code]:.1%}") for probabilities in columns.values()),
        ]
        for place, code in enumerate(order)
        if place < SHOWN_CLASSES or code == row.prediction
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
    before, after = (row.classes[code] for code in stage.predictions)
    return f"kept {before!r}" if before == after else f"overruled {before!r} with {after!r}"
