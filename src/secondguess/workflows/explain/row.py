"""Why one row got its answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.members import member_name
from secondguess.core.model import TableModel
from secondguess.core.objective import Objective, objective_of
from secondguess.core.unwrapping import as_seen_inside, unwrapped
from secondguess.ensembles.correction.classifier import CorrectedClassifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.rules import node_rules
from secondguess.runtime.arrays import Floats
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Explainer, answered_outputs
from secondguess.workflows.explain.scales import Scale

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
    own_answers: tuple[int, int] | None = None

    @property
    def answers(self) -> tuple[int, int]:
        return self.own_answers or (int(self.before.argmax()), int(self.after.argmax()))


@dataclass(frozen=True, eq=False)
class RowExplanation:
    """``columns`` has each ``column``'s ``value``, its ``effect`` on the answer's output, and the
    ``error`` of that.

    The effects lead from the ``usual`` output: that of the rows that this one is
    ``compared_with``. ``answer`` is a position in ``outputs``, which are the probabilities of the
    ``target``'s classes or the one number. ``rule`` is the row's path, if the model is one tree.
    """

    number: int
    target: Column
    answer: int
    objective: Objective
    outputs: Floats
    truth: Any
    columns: pd.DataFrame
    usual: float
    scale: Scale
    compared_with: str
    stages: list[Stage]
    rule: str | None

    @property
    def classes(self) -> tuple[Any, ...]:
        return self.target.values


def stand_in_background(table: Table, position: int) -> tuple[Table, str]:
    """For a model that keeps no rows and was given none: what to compare with, and its name."""
    if len(table) > MIN_OTHERS:
        return table.take(np.arange(len(table)) != position), "the file's other rows"
    return Table(table.schema, np.full((1, len(table.schema)), np.nan)), "a row of missing values"


def explain_row(
    explainer: Explainer, row: Table, number: int, truth: Any, compared_with: str
) -> RowExplanation:
    model = explainer.model
    outputs, answers = model._outputs_encoded(row), model._predict_encoded(row)
    (effects,), (errors,), (usual,) = explainer.of_answers(row, answers)
    if len(explainer.background) > 1:
        compared_with += (
            ", at their mean log-odds" if explainer.method.is_log_odds else ", on average"
        )
    values = [column.spell(cell) for column, cell in zip(row.schema, row.cells[0], strict=True)]
    columns = pd.DataFrame(
        {"column": row.schema.names, "value": values, "effect": effects, "error": errors}
    )
    inner, seen = unwrapped(model), as_seen_inside(model, row)
    return RowExplanation(
        number=number,
        target=model.target_,
        answer=int(answered_outputs(model, answers)[0]),
        objective=objective_of(model),
        outputs=outputs[0],
        truth=truth,
        columns=columns.sort_values("effect", key=lambda x: -x.abs(), kind="stable"),
        usual=float(usual),
        scale=explainer.answer_scale,
        compared_with=compared_with,
        stages=_stages(inner, seen),
        rule=_path(inner, seen) if isinstance(inner, C45Classifier) else None,
    )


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
    (guess,), (before,) = model._old_answers(row)
    (answer,), (after,) = model._predict_encoded(row), model._outputs_encoded(row)
    rule = model._rule_for(row, guess, answer)
    text = "no rule applies" if guess == answer else "no short rule describes this change"
    answers, in_use = (int(guess), int(answer)), bool(model.members_)
    return Stage("correction", before, after, in_use, str(rule or text), bool(rule), answers)


def _path(tree: C45Classifier, row: Table) -> str:
    """A missing value is shared among branches. The rule follows the heaviest, and says so."""
    rule = node_rules(tree.tree_, tree.schema_)[tree._nodes_reached(row)[0]]
    cells = row.conform(tree.schema_).cells[0]
    conditions = (
        f"{condition}{' (presumed: it is missing)' if np.isnan(cells[condition.position]) else ''}"
        for condition in rule.conditions
    )
    return " and ".join(conditions) or "every row"
