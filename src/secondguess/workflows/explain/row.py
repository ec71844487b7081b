"""Why one row got its answer."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.members import member_name
from secondguess.core.unwrapping import as_seen_inside, unwrapped
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.rules import node_rules
from secondguess.runtime.arrays import Floats
from secondguess.table.table import Table
from secondguess.workflows.explain.shapley import column_shares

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


@dataclass(frozen=True, eq=False)
class RowExplanation:
    """``columns`` has each ``column``'s ``value`` and ``effect`` on the answer's probability.

    The effects lead from the ``usual`` probability: that of the other rows, or else of a row of
    gaps. ``rule`` is the row's path, if the model is a single tree.
    """

    number: int
    classes: tuple[Any, ...]
    answer: int
    probabilities: Floats
    truth: Any
    columns: pd.DataFrame
    usual: float
    baseline_is_missing: bool
    stages: list[Stage]
    rule: str | None


def explain_row(
    model: TableClassifier, table: Table, position: int, truth: Any, seed: int
) -> RowExplanation:
    row = table.take(slice(position, position + 1))
    probabilities = model._proba_encoded(row)
    answer = int(model._decide(probabilities)[0])
    others = table.take(np.arange(len(table)) != position)
    if baseline_is_missing := len(others) < MIN_OTHERS:
        others = Table(table.schema, np.full_like(row.cells, np.nan))
    effects, usual = column_shares(model, row.cells[0], others, answer, seed)
    values = [column.spell(cell) for column, cell in zip(table.schema, row.cells[0], strict=True)]
    columns = pd.DataFrame({"column": table.schema.names, "value": values, "effect": effects})
    inner, seen = unwrapped(model), as_seen_inside(model, row)
    return RowExplanation(
        number=position + 1,
        classes=model.target_.values,
        answer=answer,
        probabilities=probabilities[0],
        truth=truth,
        columns=columns.sort_values("effect", key=lambda x: -x.abs(), kind="stable"),
        usual=usual,
        baseline_is_missing=baseline_is_missing,
        stages=_stages(inner, seen),
        rule=_path(inner, seen) if isinstance(inner, C45Classifier) else None,
    )


def _stages(model: TableClassifier, row: Table) -> list[Stage]:
    """From the first rectifier of a chain to the last."""
    if not isinstance(model, AssorterRectifierClassifier):
        return []
    before, after = model.assorter_._proba_encoded(row), model._proba_encoded(row)
    is_tree = isinstance(model.rectifier_, C45Classifier)
    tree: Any = model.rectifier_ if is_tree else model.account_.outline
    rule = None if tree is None else _path(tree, model._rectifier_table(row, before))
    name = model.account_.rectifier if model.rectifier_ is None else member_name(model.rectifier_)
    stage = Stage(name, before[0], after[0], model.rectifier_ is not None, rule, not is_tree)
    return [*_stages(model.assorter_, row), stage]


def _path(tree: C45Classifier, row: Table) -> str:
    """At a gap, the tree mixes its branches; the rule follows the heaviest, and says so."""
    rule = node_rules(tree.tree_, tree.schema_)[tree._nodes_reached(row)[0]]
    cells = row.conform(tree.schema_).cells[0]
    words = (
        f"{condition}{' (presumed: it is missing)' if np.isnan(cells[condition.position]) else ''}"
        for condition in rule.conditions
    )
    return " and ".join(words) or "every row"
