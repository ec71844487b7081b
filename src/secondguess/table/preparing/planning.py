"""Choosing the step for each column, from the training rows alone."""

import re
from dataclasses import dataclass, replace
from itertools import compress
from operator import is_
from typing import Any

import numpy as np

from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import counted
from secondguess.table.design import is_constant
from secondguess.table.examples import are_people
from secondguess.table.preparing.dates import ReadTimes, are_dates, are_times, plan_date
from secondguess.table.preparing.steps import (
    KEEP,
    Drop,
    GroupRare,
    ReadNumbers,
    Step,
    group_others,
    label_numbers,
    present_labels,
)
from secondguess.table.preparing.text import TextFeatures, informative_words
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.table.text.words import typical_pieces
from secondguess.table.value_counts import WholeTable

FEW_VALUES = 20
MODERATE_VALUES = 100
MIN_IDENTIFIER_ROWS = 10
IDENTIFIER_SHARE = 0.9
# Rare values are grouped only where they are this much of a column's values.
RARE_SHARE = 0.25
# Shorter text with no informative word is a name or an address.
SENTENCE_PIECES = 5
# Where many values have a single row, one with fewer rows than this may be somebody's name.
PERSONAL_ROWS = 3
# The preparer's default ``min_frequency``; and the rows that a code needs, where the codes between
# the two tell of the target by this many standard errors.
RARE_ROWS, TELLING_ROWS, _TELLING_Z_SCORE = 10, 5, 5.0
_TELLING_CLASSES = 10
# Of a batch's values, so many are new and single only among many thousands of categories.
_BATCH_SHARE = 0.98
# A longer constant may be a name or a text, which the model's file must not hold.
_QUOTED = 8

_SUBJECT = (
    "(?:row|record|line|serial|case|sample|account|customer|client|user|member|patient|employee"
    "|student|passenger|order|invoice|transaction|ticket|policy|loan|phone"
    "|subject|participant|person|household|encounter)"
)
_OF_SUBJECTS = re.compile(rf"\b(?:{_SUBJECT}|name|surname|e ?mail)s?(?:id)?\b")
_ENTITY_NAME = re.compile(
    rf"(?:.* )?(?:id|uid|uuid|guid)|id .*|{_SUBJECT} ?(?:id|key|number|num|nbr|no|nr|#)"
)
_TIME_NAME = re.compile(
    r"t|ts|ds|(?:.* )?(?:year|yr|season|quarter|month|week|day|hour|date|datetime|time|timestamp"
    r"|period|step)(?: ?(?:id|no|nr|key|num|number|index))?"
)
_IDENTIFIER_NAME = re.compile(rf"{_ENTITY_NAME.pattern}|row|index|idx|key|no|nr|#|unnamed 0")
_CODE = re.compile(r"0\d|[a-zA-Z]{1,3}-?\d")  # 007, V57
# Too short for a telephone or account number, and with too few letters for a name: 4675, E11.9.
_SHORT_CODE = re.compile(r"[a-zA-Z]{0,3}[-_]?\d{1,6}(?:\.\d{1,2}|[a-zA-Z])?")


@dataclass(frozen=True, eq=False)
class Planner:
    names: frozenset[str]
    y: Codes | None
    groups: Codes | None
    min_frequency: int
    max_words: int
    whole: WholeTable | None = None
    keeps_telling_codes: bool = False

    def step(self, column: Column, cells: Floats) -> Step:
        absent = np.isnan(cells)
        if absent.all():
            return Drop("it has only missing values")
        # One value among missing ones is not constant: whether it is there may matter.
        if (cells == cells[0]).all() or (column.kind == "numeric" and is_constant(cells)):
            value = column.spell(cells[0])
            return Drop("every row has the same value" + f", {value!r}" * (len(value) <= _QUOTED))
        if column.kind == "date":
            return plan_date(column, cells, self.names)
        if column.is_nominal:
            return self._for_categorical(column, cells)
        if _numbers_identify(column.name, cells[~absent]):
            return Drop("its name and its distinct whole numbers mark it as an identifier")
        if _numbers_name_entities(column.name, cells[~absent], self.min_frequency):
            return Drop(
                "its name and its whole numbers, with a few rows each, mark it as an identifier. "
                "To keep each one's rows together in validation, name it with --group"
            )
        return KEEP

    def text(self, column: Column, cells: Floats) -> TextFeatures:
        labels, rows = present_labels(column, cells)
        if not labels:
            return TextFeatures(())
        people = self.groups if are_people(self.groups) else None
        return TextFeatures(
            informative_words(labels, rows, self.y, people, self.min_frequency, self.max_words)
        )

    def last_resort(self, column: Column, cells: Floats) -> Step:
        """For a column that would be dropped, if there were another."""
        labels, rows = present_labels(column, cells) if column.is_nominal else ([], cells)
        if len(labels) < 2:
            return KEEP
        is_rare = np.bincount(rows[rows >= 0]) < self.min_frequency
        return _grouping(column, labels, is_rare, self.min_frequency)

    def _for_categorical(self, column: Column, cells: Floats) -> Step:
        labels, rows = present_labels(column, cells)
        counts = np.bincount(rows[rows >= 0])
        if not column.declared and are_dates(labels):
            return plan_date(column, cells, self.names)
        if not column.declared and len(labels) > FEW_VALUES and are_times(labels):
            return ReadTimes()
        if _are_plain_categories(column.name, counts, len(cells)):
            least = min(PERSONAL_ROWS, self.min_frequency)
            if least == 1 or not _has_personal_values(column, counts):
                return KEEP
            return _grouping(column, labels, counts < least, least)
        if not column.declared and _are_measurements(labels):
            return ReadNumbers()
        rare = counts < self.min_frequency
        if common := self.whole and self.whole.common.get(column.name):
            rare &= common.column.codes_of(labels) < 0
        if counts[rare].sum() > counts.sum() / 2 and (pieces := typical_pieces(labels)) >= 2:
            text = self.text(column, cells)
            if text.words or (pieces >= SENTENCE_PIECES and not _are_codes(labels)):
                return text
        if common and not rare.all() and rare.sum() < IDENTIFIER_SHARE * len(cells):
            if common.n_rare < max(2, RARE_SHARE * (common.n_rare + len(common.counts))):
                return KEEP
            is_common = common.column.codes_of(column.values) >= 0
            kept = replace(column, values=tuple(compress(column.values, is_common)))
            return group_others(kept, common.n_rare, self.min_frequency)
        has_missing = counts.sum() < IDENTIFIER_SHARE * len(cells)
        if len(labels) >= IDENTIFIER_SHARE * len(cells) or (rare.all() and not has_missing):
            found = f"{counted(len(labels), 'value')} in {counted(len(cells), 'row')}"
            return Drop(f"with {found}, it looks like an identifier")
        if rare.sum() < max(2, RARE_SHARE * len(labels)):
            return KEEP
        least = TELLING_ROWS if self._thin_codes_tell(column, labels, rows) else self.min_frequency
        return _grouping(column, labels, counts < least, least)

    def _thin_codes_tell(self, column: Column, labels: list[Any], rows: Codes) -> bool:
        """Never of names or of people, whom few rows would not hide. A header need not say so, so
        the values must be short codes too. Nor with groups, whose rows agree in any case.
        """
        if not self.keeps_telling_codes or self.y is None or self.groups is not None:
            return False
        if _OF_SUBJECTS.search(name_words(column.name)):
            return False
        sizes = np.bincount(rows[rows >= 0])
        thin = (sizes >= TELLING_ROWS) & (sizes < RARE_ROWS)
        if not all(_SHORT_CODE.fullmatch(str(x)) for x in compress(labels, thin)):
            return False
        is_thin = np.append(thin, False)[rows]
        return bool(is_thin.any()) and _agreement(rows[is_thin], self.y[is_thin]) > _TELLING_Z_SCORE


def _agreement(values: Codes, y: Codes) -> float:
    """By how many standard errors the rows of one value share their class more than others do."""
    indicators = y[:, None] == np.argsort(-np.bincount(y), kind="stable")[:_TELLING_CLASSES]
    residuals = indicators - indicators.mean(axis=0)
    shared = sum(np.square(np.bincount(values, x)).sum() - x @ x for x in residuals.T)
    sizes = np.bincount(values)
    variance = 2 * sizes @ (sizes - 1) * np.square(residuals.T @ residuals / len(y)).sum()
    return float(shared / np.sqrt(variance + 1))


def _grouping(column: Column, labels: list[Any], is_rare: Mask, min_frequency: int) -> GroupRare:
    common = replace(column, values=tuple(compress(labels, ~is_rare)))
    n_rare = int(is_rare.sum()) or _n_only_declared(column, len(labels))
    return group_others(common, n_rare, min_frequency)


def _are_codes(labels: list[Any]) -> bool:
    """Mostly digits, as in an IBAN or a MAC address."""
    sample = "".join(str(x)[:100] for x in labels[:: len(labels) // 500 + 1])
    return sum(map(str.isdigit, sample)) > sum(map(str.isalpha, sample))


def _are_plain_categories(name: str, counts: Indices, n_rows: int) -> bool:
    """From the number of rows that each value has."""
    n_values, n_single = len(counts), np.count_nonzero(counts == 1)
    if n_single >= max(MIN_IDENTIFIER_ROWS, counts.sum() / 2):
        return False
    if n_values <= FEW_VALUES:
        return n_values < n_rows or n_rows < MIN_IDENTIFIER_ROWS
    rows_each = RARE_ROWS if _ENTITY_NAME.fullmatch(name_words(name)) else 3
    return n_values <= min(MODERATE_VALUES, n_rows / rows_each)


def _has_personal_values(column: Column, counts: Indices) -> bool:
    """Whether many of a few categories are one row's own, as names are."""
    n_single = np.count_nonzero(counts == 1)
    # A declared list may be a fixed one with a few thin values, or just ``astype("category")``.
    least = min(MIN_IDENTIFIER_ROWS, len(counts) / 2) if column.declared else 0
    is_many = n_single >= max(PERSONAL_ROWS, least, RARE_SHARE * len(counts))
    is_slice = _n_only_declared(column, len(counts)) > max(FEW_VALUES, len(counts))
    return bool((is_many and counts.sum() >= MIN_IDENTIFIER_ROWS) or is_slice)


def _n_only_declared(column: Column, n_present: int) -> int:
    """Some rows of a frame still declare the values of all the others."""
    return len(column.values) - n_present if column.declared else 0


def without_personal_values(table: Table, earlier: Schema | None = None) -> Table:
    """For a learner with no preparer: identifiers, texts and names become missing values.

    So they will be in new rows, which bring others. A few rare values among categories stay.
    ``earlier`` is given if the rows are one batch of many, and has the values learned so far.
    """
    columns = list(table.schema)
    for at, column in enumerate(columns):
        if len(column.values) > PERSONAL_ROWS:
            counts = table.value_counts(at)
            if earlier is None:
                is_kept = counts >= _fewest_rows(column, counts[counts > 0], len(table))
            else:
                is_kept = _kept_of_batch(column, counts, earlier[at] if len(earlier) else None)
            if not is_kept.all():
                columns[at] = replace(column, values=tuple(compress(column.values, is_kept)))
    if all(map(is_, columns, table.schema)):
        return table
    return table.conform(replace(table.schema, columns=tuple(columns)))


def _kept_of_batch(column: Column, counts: Indices, earlier: Column | None) -> Mask:
    """A thin value may recur in later batches, unless a great many new ones hardly ever repeat."""
    is_new = np.ones(len(counts), bool) if earlier is None else earlier.codes_of(column.values) < 0
    n_single = np.count_nonzero(counts[is_new] == 1)
    is_personal = n_single >= max(MODERATE_VALUES, _BATCH_SHARE * np.count_nonzero(counts))
    return ~(is_new & (counts < PERSONAL_ROWS) & is_personal)


def _fewest_rows(column: Column, counts: Indices, n_rows: int) -> int:
    """That a value must have, to be kept by a learner with no preparer."""
    if _are_plain_categories(column.name, counts, n_rows) and not _has_personal_values(
        column, counts
    ):
        return 0
    if _ENTITY_NAME.fullmatch(name_words(column.name)):
        return RARE_ROWS
    is_text = isinstance(column.values[0], str)
    n_thin = np.count_nonzero(counts == 1) + _n_only_declared(column, len(counts))
    is_personal = n_thin >= (len(counts) / 2 if is_text else IDENTIFIER_SHARE * n_rows)
    return PERSONAL_ROWS if is_personal else 0


def name_words(name: str) -> str:
    """A column's name as lower-case words, however they were joined."""
    return " ".join(re.findall(r"[^\W_]+|#", re.sub("(?<=[a-z])(?=[A-Z])", " ", name))).casefold()


def is_time_name(name: str) -> bool:
    return _TIME_NAME.fullmatch(name_words(name)) is not None


def is_identifier_name(name: str) -> bool:
    return _IDENTIFIER_NAME.fullmatch(name_words(name)) is not None


def _numbers_identify(name: str, numbers: Floats) -> bool:
    """Numbers alone never tell: a year or a dose can be as distinct and sorted as a row number."""
    words = name_words(name)
    # What the readers call a first column with no name, such as the index that pandas writes.
    is_index = words == "column1" and numbers.min() >= 0 and numbers.max() < 2 * len(numbers)
    if not (is_identifier_name(name) or (is_index and (np.diff(numbers) > 0).all())):
        return False
    return bool(
        len(numbers) >= MIN_IDENTIFIER_ROWS
        and (numbers == np.rint(numbers)).all()
        and len(np.unique(numbers)) >= IDENTIFIER_SHARE * len(numbers)
    )


def _numbers_name_entities(name: str, numbers: Floats, most_rows: int) -> bool:
    """As a patient's number does, over a few visits. A model could only memorise it."""
    if not _ENTITY_NAME.fullmatch(name_words(name)) or (numbers != np.rint(numbers)).any():
        return False
    n_values = len(np.unique(numbers))
    return n_values > FEW_VALUES and len(numbers) <= most_rows * n_values


def _are_measurements(labels: list[Any]) -> bool:
    """Numbers that a blank or a stray word kept as text. Whole numbers alone may be codes."""
    if np.isnan(label_numbers(labels[:: len(labels) // 100 + 1])).mean() > 0.5:
        return False
    numbers = label_numbers(labels)
    strays = np.isnan(numbers)
    if strays.sum() > 3 or any(_CODE.match(str(label)) for label in labels):
        return False
    return bool(strays.any() or (numbers != np.rint(numbers)).any())
