"""What is corrected: the old model in whichever form it came, and the labelled rows."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.core.objective import Objective, objective_of
from secondguess.core.targets import check_target
from secondguess.ensembles.correction.old_models import (
    AnswerColumns,
    Booster,
    FittedModel,
    OldModel,
)
from secondguess.evaluation.given import read_given
from secondguess.evaluation.new_rows import trained_share
from secondguess.io.datasets import Dataset, Input, read_spec
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice, suggestion
from secondguess.table.columns import sorted_labels
from secondguess.table.encoding import encode
from secondguess.table.examples import Examples, encode_target, label_table
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table

_USE_COLUMNS = "For answers made elsewhere, write correct(None, X, y, probabilities=...)."


@dataclass(frozen=True, eq=False)
class Inputs:
    """``rows`` are positions in the user's input. Only the old model sees ``hidden`` columns."""

    old: OldModel
    examples: Examples
    rows: Indices
    objective: Objective
    hidden: tuple[int, ...] = ()


def read_rows(model: Any, X: Any, y: Any, reading: Any, drop: Any) -> Dataset:
    """A model of ours has its columns read as in training. Any others are read afresh."""
    source = Input(X, y, reading, drop)
    if not isinstance(model, TableClassifier):
        return source.read()
    if not source.is_file or hasattr(X, "read"):  # A stream cannot be read twice.
        return Input(X, model.target_.name if y is None else y, reading, drop).read()
    data = Input(X, y, reading).read_like(read_spec(model))
    known = {*model.schema_.names, *data.X, getattr(data.y, "name", None)}
    if not model.schema_.named or known.issuperset(data.frame):
        return data
    afresh = source.read(needs_target=False)
    new = afresh.X[[name for name in afresh.X if name not in known]]
    return replace(data, X=data.X.join(new), conventions=afresh.conventions, frame=afresh.frame)


def inputs_from_answers(X: Any, y: Any, predicted: Any, probabilities: Any) -> Inputs:
    given = read_given(X, y, predicted, probabilities)
    old, hidden = AnswerColumns(given.model), tuple(given.model.positions)
    return Inputs(old, given.examples, given.rows, Objective(), hidden)


def inputs_from_model(model: Any, X: Any, y: Any, group_column: str | None) -> Inputs:
    library = type(model).__module__.partition(".")[0]
    is_booster = library in ("lightgbm", "xgboost") and type(model).__name__ == "Booster"
    if not is_booster and not (hasattr(model, "predict") and hasattr(model, "classes_")):
        raise OptionError(f"The {type(model).__name__} is not a fitted classifier. {_USE_COLUMNS}")
    table = encode(X)
    names = _booster_names(model) if is_booster else _column_names(model)
    table, columns = _useful_columns(table, names, group_column)
    examples, rows = label_table(table, y), np.flatnonzero(encode_target(y)[1] >= 0)
    check_target(examples)
    old: OldModel
    if is_booster:
        text = model.model_to_string() if library == "lightgbm" else model.save_raw("json").decode()
        old = Booster(library, text, columns)
        classes = _booster_classes(old, examples)
    else:
        takes_frame = names is not None or bool(table.schema.is_nominal[columns].any())
        old, classes = FittedModel(model, columns, takes_frame), np.asarray(model.classes_).tolist()
    if isinstance(model, TableClassifier):
        classes = list(model.target_.values)  # Its objective counts on their order.
        if share := trained_share(model, model._encode(X)):
            notice(
                f"Warning: the model was trained on about {share:.0%} of these rows. Correct it "
                "on rows that it has not seen, or its errors stay hidden."
            )
    return Inputs(old, _old_classes_first(examples, classes), rows, objective_of(model))


def with_threshold_in_use(inputs: Inputs) -> Inputs:
    """Notice a threshold that the old answers follow, as those of another library may."""
    examples = inputs.examples
    if inputs.objective.sets_answers or examples.n_classes != 2:
        return inputs
    answers, given = inputs.old.ask(examples.table, examples.target)
    if answers is None or given is None:
        return inputs
    positive = inputs.objective.with_options(examples.target, examples.class_totals).positive
    chances, is_flagged = given[:, positive], answers == positive
    low, high = chances[~is_flagged].max(initial=0), chances[is_flagged].min(initial=1)
    if low >= high or low <= 0.5 <= high:
        return inputs
    rounded = (round(float(low + high) / 2, digits) for digits in range(1, 18))
    threshold = next((x for x in rounded if low < x <= high and x < 1), float(high))
    return replace(inputs, objective=Objective(positive, threshold))


def _column_names(model: Any) -> list[str] | None:
    if isinstance(model, TableClassifier):
        return model._needed_columns().names if model.schema_.named else None
    if hasattr(model, "booster_"):
        return _booster_names(model.booster_)
    names = getattr(model, "feature_names_in_", None)
    return None if names is None else list(names)


def _booster_names(booster: Any) -> list[str] | None:
    names = booster.feature_name() if hasattr(booster, "feature_name") else booster.feature_names
    # LightGBM makes up names for an array's columns.
    return None if not names or names[0] == "Column_0" else list(names)


def _useful_columns(
    table: Table, names: list[str] | None, group_column: str | None
) -> tuple[Table, Indices]:
    """Without identifiers that the old model does not take; and the positions that it does."""
    ours = table.schema.names
    if names is None or not table.schema.named:
        taken = [at for at, name in enumerate(ours) if name != group_column]
    else:
        # LightGBM writes underscores for spaces.
        spaced = {name.replace(" ", "_"): name for name in ours}
        taken = find_columns([x if x in ours else spaced.get(x, x) for x in names], ours)
    useful = {at for at in TablePreparer()._plan(table, None)._used_positions()}
    kept = sorted({*taken, *(at for at in useful if ours[at] != group_column)})
    return table.select(kept), np.searchsorted(kept, taken)


def _booster_classes(booster: Booster, examples: Examples) -> list[Any]:
    """A Booster knows only the numbers 0, 1, ... They stand for the labels in sorted order."""
    given = booster.probabilities(examples.table)
    if given.min() < 0 or not np.allclose(given.sum(axis=1), 1, atol=1e-3):
        raise DataError("The Booster gives no probabilities. It needs a classifier's objective.")
    labels, numbers = sorted_labels(list(examples.target.values)), list(range(given.shape[1]))
    if len(labels) == len(numbers):
        return labels
    if all(isinstance(label, int) for label in labels):
        return numbers
    raise DataError(
        f"The Booster has {len(numbers)} classes, but the rows have {listing(labels)}. "
        "Give the classes as the numbers that it was trained on."
    )


def _old_classes_first(examples: Examples, known: list[Any]) -> Examples:
    target = examples.target
    codes = Column(target.name, "nominal", tuple(known)).codes_of(target.values)
    is_new = (codes < 0) & (examples.class_totals > 0)
    new, n_new = [target.values[x] for x in np.flatnonzero(is_new)], is_new[examples.y].sum()
    if n_new == len(examples):
        raise DataError(
            f"The rows' classes are {listing(new)}, but the model's are {listing(known)}. "
            "Spell them alike, or check the target column."
        )
    if new:
        notice(
            f"The old model has no class {listing(new)}, which is learned from "
            f"{counted(n_new, 'row')}.{suggestion(new[0], known)}"
        )
    codes[is_new] = len(known) + np.arange(len(new))
    return examples.with_target(replace(target, values=(*known, *new)), codes[examples.y])
