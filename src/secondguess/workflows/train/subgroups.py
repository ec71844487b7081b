"""The option ``by`` of ``train``: held-out figures for each value of a column."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.subgroups import subgroup_metrics, subgroups_of
from secondguess.runtime.arrays import Codes, Indices, Mask
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import NONE, Rule
from secondguess.table.schema import find_columns
from secondguess.table.split_keys import is_among, is_name
from secondguess.table.table import Table
from secondguess.workflows.evaluate.result import Evaluation

_BY = Rule("a column's name", is_name) | NONE


def check_by(by: Any, groups: Any) -> None:
    _BY.check("by", by)
    if by is not None and is_among(by, [groups] * is_name(groups)):
        raise OptionError(
            f"{by!r} is named for --group, so each of its values is held out whole. For figures by "
            "it, give evaluate new rows and --by."
        )


@dataclass(frozen=True, eq=False)
class Subgroups:
    """``codes`` has each row's position among the ``labels`` of the column ``name``."""

    name: str
    labels: list[Any]
    codes: Codes

    @classmethod
    def of(cls, table: Table, by: Any) -> Self:
        try:
            (position,) = find_columns([by], table.schema.names)
        except DataError as error:
            raise DataError(f"--by names a column that is no target or weight. {error}") from None
        column = table.schema[position]
        distinct, places = np.unique(table.cells[:, position], return_inverse=True)

        def value(cell: float) -> Any:
            if np.isnan(cell):
                return None
            if column.is_nominal:
                return column.values[int(cell)]
            return column.spell(cell) if column.kind == "date" else cell

        labels, code_of = subgroups_of(list(map(value, distinct.tolist())), places.astype(np.int32))
        return cls(column.name, labels, code_of[places])

    def take(self, rows: Indices | Mask) -> Self:
        return replace(self, codes=self.codes[rows])


def by_subgroup(card: Scorecard, by: Subgroups | None, fewest: int = 1) -> Evaluation:
    """``by`` is of the card's own rows. A subgroup of under ``fewest`` rows is left out."""
    if by is None:
        return Evaluation(card, {}, "", 0, None, 0.0)
    shown = np.flatnonzero(np.bincount(by.codes) >= fewest)
    cards = {by.labels[code]: _of_rows(card, by.codes == code) for code in shown}
    totals = None
    if card.has_totals and cards:
        totals = card.totals(by.codes).loc[shown].reset_index(drop=True)
    return Evaluation(card, cards, by.name, 0, None, 0.0, totals)


def _of_rows(card: Scorecard, some: Mask) -> Scorecard:
    rows, ranks = card.rows.take(some), card.ranks and card.ranks.take(some)
    scores = {
        metric: metric.compute(ranks if ranks and metric.basis == "ranking" else rows)
        for metric in subgroup_metrics(card.objective, card.has_probabilities)
    }
    groups = None if card.groups is None else card.groups[some]
    card = replace(card, scores=scores, rows=rows, confusion=rows.confusion, n_rows=len(rows.truth))
    return replace(card, groups=groups, ranks=ranks, periods=None)
