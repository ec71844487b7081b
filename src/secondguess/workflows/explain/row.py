"""Why one row got its prediction."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.estimators.members import as_seen_inside, member_name, unwrapped
from secondguess.core.model import TableModel
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.rules import node_rules
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Explainer, Scale, predicted_outputs
from secondguess.workflows.explain.reasons import Topic, ranked, topic_effects
from secondguess.workflows.explain.words import Wording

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
    finder, output = explainer.words, predicted_outputs(model, explained)
    wordings, of_texts = {}, {}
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
    effects = topic_effects(topics, columns["effect"].to_numpy()[None])
    (ranking,), strengths = ranked(explainer, effects, None)
    if strengths.max(initial=0) < 1:
        return None
    topic = topics[ranking[0]]
    name, value = columns.loc[topic.positions[0], ["column", "value"]]
    words = topic.words or statement(name, value, of_texts)
    return Reason(words, float(effects[0, ranking[0]]), topic.words is not None)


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


def statement(column: str, value: str, of_texts: dict[str, str]) -> str:
    if column in of_texts:
        return f"{column} {of_texts[column]}"
    return f"{column} is missing" if value == "?" else f"{column} = {value}"
