"""Rules: conditions joined by "and", such as a tree's paths, to print and to test on any table."""

import math
import re
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from secondguess.learners.trees.tree import Tree
from secondguess.runtime.arrays import Floats, Mask
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table

# The name of a column that is 1 where a text has some words, and 0 elsewhere.
_HAS_WORDS = re.compile(r"(.+) \(has (.+)\)")


@dataclass(frozen=True)
class Condition:
    """A nominal column equals the value at ``code``, or a number is ``above < x ≤ at_most``."""

    position: int
    column: Column
    code: int = -1
    above: float = -math.inf
    at_most: float = math.inf

    def __str__(self) -> str:
        name = self.column.name
        if self.column.is_nominal:
            return f"{name} = {self.column.spell(self.code)}"
        if self.at_most == math.inf:
            return f"{name} > {spell_exactly(self.column, self.above)}"
        lower = "" if self.above == -math.inf else f"{spell_exactly(self.column, self.above)} < "
        return f"{lower}{name} ≤ {spell_exactly(self.column, self.at_most)}"

    def mask(self, table: Table) -> Mask:
        """The rows that meet it, never a missing value. The table may have other category codes."""
        cells = table.cells[:, self.position]
        if self.column.is_nominal:
            return cells == table.schema[self.position].codes_of([self.column.values[self.code]])[0]
        return (cells > self.above) & (cells <= self.at_most)


@dataclass(frozen=True)
class Among:
    """A column holds one of some encoded cells, of which NaN is missing; or, if negated, none."""

    position: int
    column: Column
    cells: tuple[float, ...]
    negated: bool = False

    def __str__(self) -> str:
        name, spell = self.column.name, self.column.spell
        has = None if self.column.is_nominal else _HAS_WORDS.fullmatch(name)
        if has and self.cells in ((0,), (1,)):
            return f"{has[1]} {'has' if self.cells[0] != self.negated else 'lacks'} {has[2]!r}"
        names = [
            spell(cell) if self.column.is_nominal else spell_exactly(self.column, cell)
            for cell in self.cells
            if not np.isnan(cell)
        ]
        if len(self.cells) == len(names) == 1:
            return f"{name} {'≠' if self.negated else '='} {names[0]}"
        *others, last = names + ["missing"] * (len(self.cells) - len(names))
        if not others:
            return f"{name} is {'not ' * self.negated}missing"
        if self.negated:
            return f"{name} is not ({', '.join(others)} or {last})"
        return f"{name} is ({', '.join(others)} or {last})"

    def mask(self, table: Table) -> Mask:
        cells = table.cells[:, self.position]
        named = np.isin(cells, self.cells) | (np.isnan(cells) & np.isnan(self.cells).any())
        return named != self.negated


Conditions: TypeAlias = tuple[Condition | Among, ...]


def meeting(conditions: Conditions, table: Table) -> Mask:
    """The rows that meet every condition."""
    mask = np.ones(len(table), dtype=bool)
    for condition in conditions:
        mask &= condition.mask(table)
    return mask


@dataclass(frozen=True, eq=False)
class Rule:
    """The path to a node, with one condition for each column, and its training weight by class."""

    node: int
    conditions: tuple[Condition, ...]
    class_weights: Floats

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions)) or "every row"

    def mask(self, table: Table) -> Mask:
        """The rows that meet every condition."""
        mask = np.ones(len(table), dtype=bool)
        for condition in self.conditions:
            mask &= condition.mask(table)
        return mask


def spell_exactly(column: Column, threshold: float) -> str:
    """A threshold as text, with more digits where rounding would move it visibly."""
    text = column.spell(threshold)
    if column.kind == "date" or math.isclose(float(text), threshold, rel_tol=1e-7):
        return text
    return f"{threshold:.10g}"


def branch_condition(tree: Tree, schema: Schema, parent: int, child: int) -> Condition:
    """What leads from a node to one of its children."""
    position, branch = int(tree.column[parent]), int(tree.branch[child])
    column, threshold = schema[position], float(tree.threshold[parent])
    if column.is_nominal:
        return Condition(position, column, code=branch)
    if branch:
        return Condition(position, column, above=threshold)
    return Condition(position, column, at_most=threshold)


def node_rules(tree: Tree, schema: Schema) -> list[Rule]:
    """The rule of every node, indexed by node."""
    paths: list[dict[int, Condition]] = [{} for _ in tree.column]
    for node, parent, _ in tree.walk():
        if parent < 0:
            continue
        new = branch_condition(tree, schema, parent, node)
        old = paths[parent].get(new.position, new)
        merged = replace(
            new, above=max(old.above, new.above), at_most=min(old.at_most, new.at_most)
        )
        paths[node] = paths[parent] | {new.position: merged}
    return [
        Rule(node, tuple(path.values()), tree.class_weights[node])
        for node, path in enumerate(paths)
    ]


def leaf_rules(tree: Tree, schema: Schema) -> list[Rule]:
    """The rule of each leaf that training rows reached, in reading order."""
    rules = node_rules(tree, schema)
    return [rules[node] for node, _, _ in tree.walk() if tree.column[node] < 0]
