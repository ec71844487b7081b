"""Telling from their names which class each column of probabilities is about."""

import re
from typing import Any

from secondguess.runtime.errors import DataError, OptionError, listing, notice
from secondguess.table.labels import LabelIndex, loose_spelling
from secondguess.table.schema import Column


def is_names(given: Any) -> bool:
    names = given if isinstance(given, list | tuple) else [given]
    return all(isinstance(name, str) for name in names)


def named_columns(items: tuple[str, ...], names: list[str]) -> dict[str, str] | list[str]:
    """From names, or ``CLASS=COLUMN``. Either may have = in its own name, as ``<=50K`` does."""
    index = LabelIndex(names)
    if not any("=" in item and index.find(item) < 0 for item in items):
        return list(items)
    pairs = {}
    for item in items:
        splits = [(item[:at], item[at + 1 :]) for at, sign in enumerate(item) if sign == "="]
        if not splits:
            raise OptionError(f"Write every one of --probabilities as CLASS=COLUMN, also {item!r}.")
        label, name = next((pair for pair in splits if index.find(pair[1]) >= 0), splits[-1])
        pairs[label.strip()] = name.strip()
    return pairs


def classes_named_by(names: list[str], target: Column) -> list[Any]:
    """From names that follow one pattern, such as ``p(yes)``, ``prob_yes`` or just ``yes``.

    Their order is never relied on, as a wrong guess would swap the classes without a sign.
    """
    readings = [
        labels
        for pattern in _patterns(names, target)
        if (labels := _read(names, *pattern, target)) is not None
    ]
    if len(set(readings)) != 1:
        raise DataError(
            f"The names {listing(names)} do not tell which of {listing(target.values)} each is "
            f"the probability of. Say so, as in --probabilities '{target.values[-1]}={names[-1]}', "
            "or with a dict from classes to columns."
        )
    if len(names) == 1:
        notice(f"{names[0]!r} is taken as the probability of {readings[0][0]!r}.")
    return list(readings[0])


def _patterns(names: list[str], target: Column) -> set[tuple[str, str]]:
    """What stands before and after a class, wherever a name holds one as a word or a number."""
    patterns = set()
    for label in map(loose_spelling, target.values):
        before = r"(?<!\d)" if label[:1].isdigit() else r"(?<![^\W_])"
        word = re.compile(before + re.escape(label) + r"(?![^\W_])")
        for name in map(loose_spelling, names):
            patterns |= {(name[: at.start()], name[at.end() :]) for at in word.finditer(name)}
    return patterns


def _read(names: list[str], prefix: str, suffix: str, target: Column) -> tuple[Any, ...] | None:
    """Each name's class by this pattern. Only if no class is left out may others be new."""
    pattern = re.compile(f"{re.escape(prefix)}(.+){re.escape(suffix)}", re.IGNORECASE)
    matches = [pattern.fullmatch(name.strip()) for name in names]
    labels = [match[1] for match in matches if match]
    codes = target.codes_of(labels).tolist()
    known = [code for code in codes if code >= 0]
    is_whole = len(known) in (len(names), len(target.values))
    if len(labels) < len(names) or len(set(known)) < len(known) or not is_whole:
        return None
    pairs = zip(labels, codes, strict=True)
    return tuple(label if code < 0 else target.values[code] for label, code in pairs)
