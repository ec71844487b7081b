"""Predictions that were made elsewhere: the options ``predicted`` and ``probabilities``."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.core.targets import as_numbers, check_target, decide_kind, is_quantity, read_target
from secondguess.external.models import GivenClasses, GivenNumbers, column_labels, fitted_to
from secondguess.io.datasets import as_names
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.columns import factorize, sorted_labels
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import encode_target, label_table, target_array
from secondguess.table.schema import Column, LabelIndex, Schema, find_columns, loose_spelling
from secondguess.table.split_keys import is_among

# Each probability may have been rounded to two decimals.
_ROUNDING = 0.0051
# The second class, where only the first is named and no row has a true one.
ANY_OTHER = "any other"


@dataclass(frozen=True, eq=False)
class Given:
    """The options as ``audit`` describes them. ``kind`` says whether the other options make a
    target, or else the column of predictions, a number; or None if its values must decide.
    """

    predicted: Any
    probabilities: Any
    kind: Callable[[Any], bool | None]

    @property
    def are_logged(self) -> bool:
        """Whether they are in a server's log, which says itself in which columns."""
        return self.predicted is None and self.probabilities is None

    @property
    def has_arrays(self) -> bool:
        given = self.probabilities
        names = [self.predicted, list(given.values()) if isinstance(given, Mapping) else given]
        return not all(x is None or is_names(x) for x in names)


def given_model(given: Given, X: Any, y: Any) -> tuple[TableModel, dict[str, Any]]:
    """A model that takes only the columns of predictions, and those of them that ``X`` lacks.

    With no ``y``, those columns say what the target is.
    """
    frame, predicted = named_frame(X), given.predicted
    of_class: dict[Any, str] = {}
    if y is not None:
        _refuse_target(given, target_array(y, "target")[0], list(frame))
    own = list(frame)
    if isinstance(predicted, str):
        predicted = own[find_columns([predicted], own)[0]]
    elif predicted is not None:
        if np.ndim(predicted) != 1:
            raise DataError("predicted must name a column, or hold a prediction for each row.")
        values = pd.Series(np.asarray(predicted, dtype=object)).infer_objects()
        frame, predicted = _joined(frame, values.to_frame("predicted")), "predicted"
    model: TableModel
    if _predicts_numbers(given, frame.get(predicted), y):
        model = _of_numbers(given, frame.get(predicted), y)
    else:
        target = None if y is None else encode_target(y)[0]
        if given.probabilities is not None:
            frame, of_class = _probability_columns(frame, given.probabilities, target)
        model = _of_classes(frame, predicted, of_class, y)
    return model, {name: frame[name].array for name in frame if name not in own}


def named_frame(X: Any) -> pd.DataFrame:
    """An array's columns are x0, x1 and so on."""
    frame = as_pandas(X)
    if any(isinstance(label, str) for label in frame):
        return frame.rename(columns=str)
    return frame.set_axis(encode(X).schema.names, axis=1)


def _refuse_target(given: Given, target: str, columns: list[Any]) -> None:
    wanted = given.probabilities
    if is_names(wanted):
        wanted = named_columns(as_names(wanted), columns)
    wanted = list(wanted.values()) if isinstance(wanted, Mapping) else wanted
    for names in filter(is_names, [given.predicted, wanted]):
        if target not in columns and is_among(target, as_names(names)):
            raise OptionError(
                f"{target!r} cannot hold both the predictions and the true classes. "
                "Name the column of true classes with --target."
            )


def _predicts_numbers(given: Given, predicted: Any, y: Any) -> bool:
    stated = given.kind(predicted if y is None else y)
    if y is None:
        return given.probabilities is None and (
            is_quantity(predicted) if stated is None else stated
        )
    raw = target_array(y)[1]
    if stated is None and given.probabilities is None and raw.dtype.kind in "iuf":
        # As 5.3 is for ratings. Beside two classes, fractions are more likely probabilities.
        is_between = predicted.dtype.kind == "f" and (predicted % 1 > 0).any()
        stated = True if is_between and len(factorize(raw)[1]) > 2 else None
    return decide_kind(y, stated)


def _of_numbers(given: Given, predicted: Any, y: Any) -> GivenNumbers:
    target, truth, is_known = read_target(predicted.rename("target") if y is None else y, True)
    if given.probabilities is not None:
        raise OptionError(
            f"--probabilities is for classes, but the target {target.name!r} is a number. "
            "Name the column of predictions with --predicted."
        )
    as_numbers(predicted)  # It refuses any text but amounts, such as $1,200.
    model = fitted_to(GivenNumbers(0), Schema((Column(str(predicted.name)),)), target)
    model.mean_ = float(truth[is_known].mean()) if is_known.any() else 0.0
    return model


def _of_classes(
    frame: pd.DataFrame, predicted: str | None, of_class: dict[Any, str], y: Any
) -> GivenClasses:
    names = list(dict.fromkeys([*filter(None, [predicted]), *of_class.values()]))
    table = encode(frame[names])
    said = [] if predicted is None else column_labels(table, 0)[0]
    for name in of_class.values():
        if table.schema[names.index(name)].kind != "numeric":
            raise DataError(f"{name!r} should hold probabilities, but is not all numbers.")
    if y is None:
        classes = [*of_class, *[ANY_OTHER] * (len(of_class) == 1)] or said
        target = Column("class", "nominal", tuple(classes))
        occurs = np.ones(len(classes), bool)
        predicted = None if of_class else predicted
    else:
        check_target(examples := label_table(table, y))
        target = _with_classes(examples.target, said, str(predicted))
        target = _with_classes(target, list(of_class), "probabilities")
        occurs = np.bincount(examples.y, minlength=len(target.values)) > 0
    model = GivenClasses(None if predicted is None else 0)
    if of_class:
        places = np.full(len(target.values), -1)
        places[target.codes_of(list(of_class))] = list(map(names.index, of_class.values()))
        if len(set(places[places >= 0])) < len(of_class):
            raise DataError(
                "probabilities names a class or a column twice. Give each class its own."
            )
        lacking = np.flatnonzero((places < 0) & occurs)
        remainder = int(lacking[0]) if len(lacking) == 1 else None
        model.set_params(probabilities=tuple(places.tolist()), remainder=remainder)
    fitted_to(model, table.schema, target)
    if of_class and (is_whole := ~np.isnan(table.cells).any(axis=1)).any():
        _check_probabilities(model._given_probabilities(table.take(np.flatnonzero(is_whole))))
    return model


def _with_classes(target: Column, labels: list[Any], source: str) -> Column:
    """With the classes that are predicted but never true."""
    new = [label for label, code in zip(labels, target.codes_of(labels), strict=True) if code < 0]
    if any(isinstance(label, float) for label in new):
        raise DataError(
            f"{source!r} holds numbers such as {new[0]:g}, which are no classes. "
            "If they are probabilities, give them as probabilities (--probabilities)."
        )
    if len(new) > len(target.values) or (new and len(new) == len(labels)):
        raise DataError(
            f"The classes in {source!r} are {listing(labels)}, but those of {target.name!r} are "
            f"{listing(target.values)}. Spell them alike, or check the columns."
        )
    if new:
        notice(
            f"{source!r} has the class {listing(new)}, which no row truly has."
            + suggestion(new[0], target.values)
        )
    return replace(target, values=(*target.values, *new))


def _check_probabilities(given: Floats) -> None:
    if given.min() < 0 or given.max() > 1 + _ROUNDING:
        raise DataError(
            f"Probabilities lie from 0 to 1, but these run from {given.min():g} to "
            f"{given.max():g}. Convert them, or give the predicted classes instead."
        )
    sums = given.sum(axis=1)
    worst = sums[np.abs(sums - 1).argmax()]
    if abs(worst - 1) > _ROUNDING * given.shape[1]:
        raise DataError(
            f"One row's probabilities add up to {worst:.3g}, not 1. Give a column for each class."
        )


def _probability_columns(
    frame: pd.DataFrame, given: Any, target: Column | None
) -> tuple[pd.DataFrame, dict[Any, str]]:
    """The frame, with any columns added, and the name of each class's column."""
    own = list(map(str, frame))
    given = given.to_frame() if isinstance(given, pd.Series) and given.name else given
    if isinstance(given, Mapping | list | tuple) and not given:
        raise DataError("probabilities is empty. Name a column for each class.")
    given = named_columns(as_names(given), own) if is_names(given) else given
    if isinstance(given, Mapping):
        names = [own[at] for at in find_columns(list(given.values()), own)]
        return frame, dict(zip(given, names, strict=True))
    if is_names(given):
        names = [own[at] for at in find_columns(given, own)]
        labels = names if target is None else classes_named_by(names, target)
        return frame, dict(zip(labels, names, strict=True))
    if np.ndim(given) != 2 or target is None:
        raise DataError("probabilities must name columns, or have a column for each class.")
    added = encode(given)
    if added.schema.named:
        labels = classes_named_by(added.schema.names, target)
    elif isinstance(given, pd.DataFrame) and set(given) == set(target.values):
        labels = list(given)
    elif len(added.schema) == len(target.values):
        labels = sorted_labels(list(target.values))
    else:
        raise DataError(
            f"probabilities has {counted(len(added.schema), 'column')}, but the classes are "
            f"{listing(target.values)}. Give a frame whose columns are named for their classes."
        )
    of_class = {label: f"p({label})" for label in labels}
    return _joined(frame, added.to_frame().set_axis(list(of_class.values()), axis=1)), of_class


def _joined(frame: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    if len(added) != len(frame):
        raise DataError(
            f"X has {counted(len(frame), 'row')}, but there are {len(added):,} predictions."
        )
    if taken := set(added) & set(frame):
        raise DataError(f"X already has a column {listing(taken)}. Give its name, or drop it.")
    return frame.assign(**{str(name): series.array for name, series in added.items()})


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
