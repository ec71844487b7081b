"""Reasons: the cells whose effects did most for a prediction, or for a class, in words."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.io.datasets import Names, as_names
from secondguess.io.signature import Signature
from secondguess.report.plots.style import shortened
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.runtime.errors import DataError, OptionError
from secondguess.runtime.options import NONE, Rule, list_of
from secondguess.table.schema import Column, LabelIndex, find_columns
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import Explainer, predicted_outputs

# A reason in the user's own words, and the columns that it stands for.
ReasonGroups = Mapping[str, Names] | None

_NAME = Rule("a column's name", lambda value: isinstance(value, str | Integral))
_GROUPS = NONE | Rule(
    "a dict from a reason's words to its columns",
    lambda value: (
        isinstance(value, Mapping)
        and all(isinstance(words, str) and words.strip() for words in value)
        and all(map((_NAME | list_of(_NAME)).accepts, value.values()))
    ),
)
_LONGEST_VALUE = 60


@dataclass(frozen=True)
class ReasonOptions:
    """``reason_groups`` and ``not_reasons``, as the user gave them."""

    groups: ReasonGroups = None
    withheld: Names = None

    def __post_init__(self) -> None:
        _GROUPS.check("reason_groups", self.groups)

    def __bool__(self) -> bool:
        return bool(self.groups or as_names(self.withheld))

    def added_to(self, signature: Signature, names: Sequence[str]) -> Signature:
        """Groups replace the model's own, and a column that it withholds stays withheld.

        ``names`` are the model's columns. One that training left out may be named too.
        """
        others = [*signature.conventions.names, *signature.left_out, signature.group_column]
        known = list(dict.fromkeys([*names, *filter(None, others)]))
        withheld = _matching("--not-reasons", as_names(self.withheld), known)
        groups = signature.reason_groups
        if self.groups is not None:
            groups = tuple(
                (" ".join(words.split()), _matching("--reason-groups", as_names(columns), known))
                for words, columns in self.groups.items()
            )
        group_of: dict[str, str] = {}
        for words, columns in groups:
            for name in columns:
                if group_of.setdefault(name, words) != words:
                    raise OptionError(
                        f"--reason-groups has {name!r} under both {group_of[name]!r} and "
                        f"{words!r}. Choose one."
                    )
        withheld = tuple(dict.fromkeys([*signature.not_reasons, *withheld]))
        return replace(signature, reason_groups=groups, not_reasons=withheld)


def _matching(flag: str, wanted: Iterable[Any], names: list[str]) -> tuple[str, ...]:
    """In the table's own spelling. Where no column has the very name, a * stands for any text."""
    found, index = [], LabelIndex(names)
    for name in map(str, wanted):
        pattern = name.casefold().replace("[", "[[]").replace("?", "[?]")
        alike = [x for x in names if "*" in name and fnmatchcase(x.casefold(), pattern)]
        if alike and index.find(name) < 0:
            found += alike
            continue
        try:
            found += [names[at] for at in find_columns([name], names)]
        except DataError as error:
            raise DataError(f"{flag} names a model's columns. {error}") from None
    return tuple(dict.fromkeys(found))


class Topic(NamedTuple):
    """What one reason can be about: a column, or several under the user's ``words``."""

    positions: list[int]
    words: str | None = None


def reason_topics(model: TableModel, options: ReasonOptions | None = None) -> list[Topic]:
    """The time and the exposure say nothing about the case itself, so only a group names them."""
    names = model.schema_.names
    signature = (options or ReasonOptions()).added_to(model._signature, names)
    group_of = {name: words for words, columns in signature.reason_groups for name in columns}
    topics: dict[str | int, Topic] = {}
    for position, name in enumerate(names):
        words = group_of.get(name)
        is_context = name in (signature.time_column, signature.exposure_column) and not words
        if not (is_context or name in signature.not_reasons):
            topics.setdefault(words or position, Topic([], words)).positions.append(position)
    if not topics and options:
        raise OptionError("--not-reasons leaves no column to give as a reason. Name fewer.")
    return list(topics.values())


def topic_effects(topics: list[Topic], effects: Floats) -> Floats:
    """From shape (rows, columns) to (rows, topics)."""
    summed = np.zeros((len(effects), len(topics)))
    for at, topic in enumerate(topics):
        summed[:, at] = effects[:, topic.positions].sum(axis=1)
    return summed


def ranked(explainer: Explainer, effects: Floats, about: int | None) -> tuple[Indices, Floats]:
    """Each row's topics from the strongest, and their strengths. Under 1, a topic is no reason."""
    either_way = explainer.model._is_numeric and about is None
    strengths = (np.abs(effects) if either_way else effects) / explainer.prediction_scale.least
    return np.argsort(-strengths.round(6), axis=1, kind="stable"), strengths  # Ties go by position.


@dataclass(frozen=True, eq=False)
class Reasons:
    """They speak for the output ``about``: a class, or a higher number.

    If that is None, they speak for each row's own class, or move its number either way.
    """

    explainer: Explainer
    topics: list[Topic]
    count: int
    about: int | None = None

    def of_rows(self, table: Table, predictions: Targets) -> tuple[dict[str, Any], Floats]:
        """The columns ``reason 1`` and so on, where a row may have fewer; and the margins."""
        if self.about is not None:
            predictions = np.full(len(table), self.about)
        found = self.explainer.of_predictions(table, predictions)
        effects, scale = topic_effects(self.topics, found.values), self.explainer.prediction_scale
        is_numeric = self.explainer.model._is_numeric
        ranking, strengths = ranked(self.explainer, effects, self.about)
        is_given = (np.argsort(ranking, axis=1) < self.count) & (strengths >= 1)
        outputs = predicted_outputs(self.explainer.model, predictions)
        of_texts, columns = self._of_texts(table, outputs, effects, is_given), {}
        for place, chosen in enumerate(ranking.T[: self.count], start=1):
            reasons = np.full(len(table), None, object)
            for row in np.flatnonzero(strengths[np.arange(len(table)), chosen] >= 1).tolist():
                topic = self.topics[chosen[row]]
                reasons[row] = of_texts.get((row, chosen[row])) or _in_words(topic, table, row)
                if is_numeric:
                    reasons[row] += f" ({scale.effect_text(effects[row, chosen[row]])})"
            columns[f"reason {place}"] = pd.array(reasons, "string")
        return columns, found.errors

    def _of_texts(
        self, table: Table, outputs: Codes, effects: Floats, is_given: Mask
    ) -> dict[tuple[int, int], str]:
        """By row and topic, the reasons that name a text's words."""
        finder, found = self.explainer.words, dict[tuple[int, int], str]()
        for number, ((at, *_), own_words) in enumerate(self.topics):
            if at in finder.positions and not own_words:
                rows = np.flatnonzero(is_given[:, number] & finder.is_text(table, at))
                said = finder.statements(table.take(rows), at, outputs[rows], effects[rows, number])
                name, pairs = table.schema[at].name, zip(rows.tolist(), said, strict=True)
                found |= {(row, number): f"{name} {x}" for row, x in pairs}
        return found


def _in_words(topic: Topic, table: Table, row: int) -> str:
    at = topic.positions[0]
    return topic.words or _of_cell(table.schema[at], table.cells[row, at])


def _of_cell(column: Column, cell: float) -> str:
    value = "missing" if np.isnan(cell) else " ".join(column.spell(cell).split())
    return f"{column.name} is {shortened(value, _LONGEST_VALUE)}"
