"""The rectifier's problem: where the true class stands in the assorter's ranking."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table

Append = Literal["class", "probabilities"] | None


def rank_order(probabilities: Floats) -> Indices:
    """Each row's classes from most to least probable, equal ones in declared order."""
    return np.argsort(-probabilities, axis=1, kind="stable")


def true_ranks(order: Indices, y: Codes) -> Codes:
    """Where each row's true class stands in its order, from 0."""
    return (order == y[:, None]).argmax(axis=1).astype(np.int32)


def rank_examples(examples: Examples, order: Indices) -> Examples:
    """The same rows, with the true class's rank as their class. Every rank is declared."""
    target = Column("rank", "nominal", tuple(range(1, examples.n_classes + 1)))
    return examples.with_target(target, true_ranks(order, examples.y))


def append_columns(table: Table, probabilities: Floats, target: Column, append: Append) -> Table:
    """The rectifier's columns: the table's own, then the assorter's output."""
    if append is None:
        return table
    order = rank_order(probabilities)
    columns = [Column("first guess", "nominal", target.values)]
    cells: list[np.ndarray] = [order[:, 0]]
    if append == "probabilities" and len(target.values) > 1:
        # Rounded, or a rectifier would split on noise and on which fold's model gave the figure.
        rounded = probabilities.round(6)
        best_two = np.take_along_axis(rounded, order[:, :2], axis=1)
        columns += [Column("margin"), *(Column(f"p({value})") for value in target.values)]
        cells += [best_two[:, 0] - best_two[:, 1], *rounded.T]
    return table.with_columns(_named_apart(columns, table), np.column_stack(cells))


def _named_apart(columns: list[Column], table: Table) -> list[Column]:
    taken, prefix = set(table.schema.names), ""
    while any(prefix + column.name in taken for column in columns):
        prefix += "assorter's "
    return [Column(prefix + column.name, column.kind, column.values) for column in columns]


@dataclass(frozen=True, eq=False)
class RankLabels:
    """The rectifier's classes. Each stands for a rank and, if refined, for the class there too.

    A label whose class is -1 fits whichever class holds its rank.
    """

    ranks: Codes
    classes: Codes

    def to_classes(self, of_labels: Floats, order: Indices) -> Floats:
        """Turn probabilities of labels into probabilities of classes.

        A label that contradicts a row's ranking gets none; if all do, the first guess stands.
        """
        of_ranks = np.zeros(order.shape)
        for label, (rank, code) in enumerate(zip(self.ranks, self.classes, strict=True)):
            of_ranks[:, rank] += of_labels[:, label] * ((code < 0) | (order[:, rank] == code))
        of_ranks[~of_ranks.any(axis=1), 0] = 1.0
        of_classes = np.empty_like(of_ranks)
        np.put_along_axis(of_classes, order, of_ranks / of_ranks.sum(axis=1, keepdims=True), axis=1)
        return of_classes


def relabel(examples: Examples, order: Indices, refined: bool) -> tuple[Examples, RankLabels]:
    """The rectifier's training set, with labels {1, 2, ...} or, if refined, {1, 2A, 2B, ...}."""
    ranked = rank_examples(examples, order)
    if not refined:
        ranks = np.arange(examples.n_classes, dtype=np.int32)
        return ranked, RankLabels(ranks, np.full_like(ranks, -1))
    pairs = np.column_stack([ranked.y, np.where(ranked.y == 0, -1, examples.y)])
    distinct, y = np.unique(pairs, axis=0, return_inverse=True)
    names = tuple(
        f"{rank + 1}" + (f": {examples.target.values[code]!r}" if code >= 0 else "")
        for rank, code in distinct
    )
    target = Column("rank", "nominal", names)
    relabelled = examples.with_target(target, y.ravel())
    return relabelled, RankLabels(distinct[:, 0].copy(), distinct[:, 1].copy())
