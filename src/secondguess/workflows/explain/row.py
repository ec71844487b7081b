"""Why one row got its prediction, and the report on that."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.estimators.members import as_seen_inside, member_name, unwrapped
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.rules import node_rules
from secondguess.report.document import Cell, Document, Grid, Part
from secondguess.report.plots.bars import bars_picture
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column, loose_spelling
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Explainer, Scale, predicted_outputs
from secondguess.workflows.explain.reasons import Topic, topic_effects
from secondguess.workflows.explain.words import Wording, quoted

# Fewer other rows than this say nothing of what is usual.
MIN_OTHERS = 10


@dataclass(frozen=True, eq=False)
class Stage:
    """What one rectifier did with the row. One that is not ``in_use`` was set aside in training.

    A rule that ``is_rough`` comes from a tree that imitates the rectifier.
    """

    rectifier: str
    before: Floats
    after: Floats
    in_use: bool
    rule: str | None = None
    is_rough: bool = False
    # Before and after, where a threshold or costs may pass over the likeliest class.
    own_predictions: tuple[int, int] | None = None

    @property
    def predictions(self) -> tuple[int, int]:
        return self.own_predictions or (int(self.before.argmax()), int(self.after.argmax()))


class Reason(NamedTuple):
    """``words`` are a statement about one cell, unless they are the user's ``own``."""

    words: str
    effect: float
    is_own: bool

    def __str__(self) -> str:
        return repr(self.words) if self.is_own else self.words


@dataclass(frozen=True, eq=False)
class RowExplanation:
    """``columns`` has each ``column``'s ``value``, its ``effect`` on the output that is
    ``explained``, and the ``error`` of that. ``reason`` is the chief one that may be given.

    The effects lead from the ``usual`` output: that of the rows that this one is
    ``compared_with``. ``prediction`` is a position in ``outputs``: the probabilities of the
    ``target``'s classes or the one number. ``rule`` is the row's path, if the model is one tree.
    By the name of each column of text, ``wordings`` has its words and ``of_texts`` a statement.
    """

    number: int
    target: Column
    prediction: int
    explained: int
    reason: Reason | None
    objective: Objective
    outputs: Floats
    truth: Any
    columns: pd.DataFrame
    usual: float
    scale: Scale
    compared_with: str
    stages: list[Stage]
    rule: str | None
    wordings: dict[str, Wording]
    of_texts: dict[str, str]
    has_exposure: bool

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.target.values


def stand_in_background(table: Table, position: int) -> tuple[Table, str]:
    """For a model that keeps no rows and was given none: what to compare with, and its name."""
    if len(table) > MIN_OTHERS:
        return table.take(np.arange(len(table)) != position), "the file's other rows"
    return Table(table.schema, np.full((1, len(table.schema)), np.nan)), "a row of missing values"


def explain_row(
    explainer: Explainer,
    row: Table,
    number: int,
    truth: Any,
    compared_with: str,
    topics: list[Topic],
    about: int | None,
) -> RowExplanation:
    """``about`` is the class to explain, if not the predicted one."""
    model = explainer.model
    outputs, predictions = model._outputs_encoded(row), model._predict_encoded(row)
    explained = predictions if about is None else np.array([about])
    (effects,), (errors,), (usual,) = explainer.of_predictions(row, explained)
    if len(explainer.background) > 1:
        compared_with += (
            ", at their mean log-odds" if explainer.method.is_log_odds else ", on average"
        )
    values = [column.spell(cell) for column, cell in zip(row.schema, row.cells[0], strict=True)]
    columns = pd.DataFrame(
        {"column": row.schema.names, "value": values, "effect": effects, "error": errors}
    )
    finder, output, wordings, of_texts = (
        explainer.words,
        predicted_outputs(model, explained),
        {},
        {},
    )
    for at in (at for at in finder.positions if finder.is_text(row, at)[0]):
        (wordings[row.schema[at].name],) = finder.wordings(row, at, output)
        (of_texts[row.schema[at].name],) = finder.statements(row, at, output, effects[[at]])
    inner, seen = unwrapped(model), as_seen_inside(model, row)
    return RowExplanation(
        number=number,
        target=model.target_,
        prediction=int(predicted_outputs(model, predictions)[0]),
        explained=int(output[0]),
        reason=_chief_reason(explainer, columns, topics, of_texts),
        has_exposure=model._exposure_column is not None,
        objective=objective_of(model),
        outputs=outputs[0],
        truth=truth,
        columns=columns.sort_values("effect", key=lambda x: -x.abs(), kind="stable"),
        usual=float(usual),
        scale=explainer.prediction_scale,
        compared_with=compared_with,
        stages=_stages(inner, seen),
        rule=_path(inner, seen) if isinstance(inner, C45Classifier) else None,
        wordings=wordings,
        of_texts=of_texts,
    )


def _chief_reason(
    explainer: Explainer, columns: pd.DataFrame, topics: list[Topic], of_texts: dict[str, str]
) -> Reason | None:
    (effects,) = topic_effects(topics, columns["effect"].to_numpy()[None])
    strengths = np.abs(effects) if explainer.model._is_numeric else effects
    if strengths.max(initial=0) < explainer.prediction_scale.least:
        return None
    topic = topics[strengths.argmax()]
    name, value = columns.loc[topic.positions[0], ["column", "value"]]
    words = topic.words or _statement(name, value, of_texts)
    return Reason(words, float(effects[strengths.argmax()]), topic.words is not None)


def _stages(model: TableModel, row: Table) -> list[Stage]:
    """From the first rectifier of a chain to the last."""
    if isinstance(model, CorrectedClassifier):
        return [_correction_stage(model, row)]
    if not isinstance(model, AssorterRectifierClassifier):
        return []
    before, after = model.assorter_._outputs_encoded(row), model._outputs_encoded(row)
    is_tree = isinstance(model.rectifier_, C45Classifier)
    tree: Any = model.rectifier_ if is_tree else model.account_.outline
    rule = None if tree is None else _path(tree, model._rectifier_table(row, before))
    name = model.account_.rectifier if model.rectifier_ is None else member_name(model.rectifier_)
    in_use = model.rectifier_ is not None
    stage = Stage(name or "none", before[0], after[0], in_use, rule, not is_tree)
    return [*_stages(model.assorter_, row), stage]


def _correction_stage(model: CorrectedClassifier, row: Table) -> Stage:
    (guess,), (before,) = model._old_predictions(row)
    (prediction,), (after,) = model._predict_encoded(row), model._outputs_encoded(row)
    rule = model._rule_for(row, guess, prediction)
    text = "no rule applies" if guess == prediction else "no short rule describes this change"
    predictions, in_use = (int(guess), int(prediction)), bool(model.members_)
    return Stage("correction", before, after, in_use, str(rule or text), bool(rule), predictions)


def _path(tree: C45Classifier, row: Table) -> str:
    """A missing value is shared among branches. The rule follows the heaviest, and says so."""
    rule = node_rules(tree.tree_, tree.schema_)[tree._nodes_reached(row)[0]]
    cells = row.conform(tree.schema_).cells[0]
    conditions = (
        f"{condition}{' (presumed: it is missing)' if np.isnan(cells[condition.position]) else ''}"
        for condition in rule.conditions
    )
    return " and ".join(conditions) or "every row"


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


def _statement(column: str, value: str, of_texts: dict[str, str]) -> str:
    if column in of_texts:
        return f"{column} {of_texts[column]}"
    return f"{column} is missing" if value == "?" else f"{column} = {value}"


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
    names = [
        _statement(*x, row.of_texts) for x in zip(shown["column"], shown["value"], strict=True)
    ]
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
