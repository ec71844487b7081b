"""A model's monotone constraints, and what they cost, for any report."""

from dataclasses import asdict
from typing import Any

from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.report.document import Cell, Grid, Part
from secondguess.runtime.errors import counted, listing
from secondguess.table.monotone import Constraint, ConstraintCost, Constraints


def constraints_grids(constraints: Constraints | None, target: str) -> list[Part]:
    if constraints is None:
        return []
    header = ["column", "as it goes", constraints.subject(target)]
    rows = [
        [Cell(x.column), Cell(_way(x)), Cell(_promise(x, constraints))] for x in constraints.each
    ]
    return [Grid(header, rows, "Constraints, which hold for every row", n_labels=3)]


def _way(constraint: Constraint) -> str:
    return ", ".join(map(str, constraint.order)) or "up"


def _promise(constraint: Constraint, constraints: Constraints) -> str:
    against = ", against the data" * (constraint.column in constraints.contradicted)
    return ("never falls" if constraint.direction > 0 else "never rises") + against


def constraints_finding(constraints: Constraints | None) -> str:
    """Sentences to follow a headline, after a space; or nothing."""
    if constraints is None:
        return ""
    text = "" if constraints.cost is None else f" {_cost_sentence(constraints.cost)}"
    if constraints.contradicted:
        text += f" The data contradict the constraint on {listing(constraints.contradicted)}."
    return text


def _cost_sentence(cost: ConstraintCost) -> str:
    change = f"{cost.rise:+z.1%} ({cost.low:+z.1%} to {cost.high:+z.1%})"
    if cost.low > 0:
        return f"The constraints cost some accuracy: they change the {cost.metric} by {change}."
    verdict = "help" if cost.high < 0 else "have no clear cost"
    return f"The constraints {verdict}: they change the {cost.metric} by {change}."


def constraints_notes(constraints: Constraints | None) -> list[str]:
    if constraints is None or (cost := constraints.cost) is None:
        return []
    note = (
        f"The {cost.metric} is {quantity_text(cost.constrained)} with the constraints and "
        f"{quantity_text(cost.free)} without, on the same {counted(cost.n_rows, 'held-out row')}."
    )
    smaller = " Both fits were smaller than the model's own, for which the cost may be higher."
    return [note + smaller * (not cost.is_own)]


def constraints_facts(constraints: Constraints | None) -> dict[str, Any]:
    if constraints is None:
        return {}
    cost = constraints.cost
    facts = {
        "positive": constraints.positive,
        "columns": [asdict(constraint) for constraint in constraints.each],
        "cost": cost and asdict(cost) | {"rise": cost.rise},
        "contradicted": list(constraints.contradicted),
    }
    return {"monotone": facts}
