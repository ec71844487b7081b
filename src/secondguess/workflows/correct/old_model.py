"""Taking the old model in whichever form it came, with the labelled rows as it needs them."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.objective import Objective
from secondguess.core.targets import as_numbers, check_target, read_target
from secondguess.ensembles.correction.old_models import (
    AnswerColumns,
    Booster,
    FittedModel,
    OldModel,
)
from secondguess.evaluation.external.given import read_given
from secondguess.evaluation.external.other_models import (
    booster_library,
    column_names,
    columns_taken,
    count_columns,
    own_objective,
    predicts_numbers,
)
from secondguess.evaluation.new_rows.training_overlap import trained_share
from secondguess.runtime.arrays import Indices
from secondguess.runtime.errors import DataError, counted, listing, notice, suggestion
from secondguess.runtime.unfitted import unfitted
from secondguess.table.columns import factorize, sorted_labels
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import Examples, label_table, target_array
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table
from secondguess.workflows.correct.rows import LabelledRows

_USE_COLUMNS = "For answers made elsewhere, write correct(None, X, y, predicted=...)."
_BOOSTING_MODELS = {
    **dict.fromkeys(["LGBMClassifier", "LGBMRegressor"], "lightgbm"),
    **dict.fromkeys(["XGBClassifier", "XGBRegressor"], "xgboost"),
}


@dataclass(frozen=True, eq=False)
class Inputs:
    """``rows`` are positions in the user's table. Only the old model sees ``hidden`` columns."""

    old: OldModel
    examples: Examples
    rows: Indices
    objective: Objective
    hidden: tuple[int, ...]


def inputs_from_answers(
    data: LabelledRows, predicted: Any, probabilities: Any, numeric: bool | None
) -> Inputs:
    given = read_given(data.X, data.y, predicted, probabilities, numeric=numeric)
    model, table = given.model, given.examples.table
    kept, hidden = _columns_to_keep(table, model.positions, model.positions, data.not_features)
    examples = given.examples.with_table(table.select(kept))
    moved = clone(model)
    if model.predicted is not None:
        moved.set_params(predicted=kept.index(model.predicted))
    if given.has_probabilities:
        places = tuple(at if at < 0 else kept.index(at) for at in moved.probabilities)
        moved.set_params(probabilities=places)
    old = AnswerColumns(moved._fit_encoded(examples))
    return _with_threshold_in_use(Inputs(old, examples, given.rows, model._objective, hidden))


def inputs_from_model(model: Any, X: Any, y: Any, not_features: list[str]) -> Inputs:
    library, numeric = booster_library(model), predicts_numbers(model)
    if library and len(factorize(target_array(y)[1])[1]) == 2:  # As with a custom objective.
        numeric = False
    if not (library or numeric or (hasattr(model, "predict") and hasattr(model, "classes_"))):
        hint = "Give its .model." if hasattr(model, "to_frame") else _USE_COLUMNS
        raise unfitted(model, hint)
    table = encode(X)
    taken = _taken_columns(model, table, not_features)
    kept, hidden = _columns_to_keep(table, taken, [], not_features)
    if new := [table.schema[at].name for at in kept if at not in taken]:
        notice(
            f"The old model does not use {listing(new)}, but the corrected one will. "
            "Use --drop for any column that is not known when a prediction is made."
        )
    y, columns = as_numbers(y) if numeric else y, np.searchsorted(kept, taken)
    examples = label_table(table.select(kept), y, numeric=numeric)
    check_target(examples)
    old: FittedModel | Booster
    if library:
        old = _as_booster(model, library, columns)
    else:
        old = replace(as_old_model(model, X, table, taken), columns=columns)
    if isinstance(model, TableModel) and (
        share := trained_share(model, model._encode(table.select(taken).to_frame()))
    ):
        notice(
            f"Warning: the model was trained on about {share:.0%} of these rows. Correct it "
            "on rows that it has not seen, or its errors stay hidden."
        )
    if not numeric:
        examples = _old_classes_first(examples, _old_classes(old, examples))
    old = _checked(old, examples) if isinstance(old, FittedModel) else old
    rows = np.flatnonzero(read_target(y, numeric)[2])
    return _with_threshold_in_use(Inputs(old, examples, rows, own_objective(model), hidden))


def as_old_model(model: Any, X: Any, table: Table, taken: list[int]) -> FittedModel:
    """To be given these columns of ``table``, with the types that they have in ``X``."""
    takes_frame = column_names(model) is not None or bool(table.schema.is_nominal[taken].any())
    kinds = [dtype.kind for dtype in as_pandas(X).dtypes.iloc[taken]]
    integers = tuple(at for at, kind in enumerate(kinds) if kind in "iu")
    return FittedModel(model, np.array(taken, np.intp), takes_frame, integers)


def _old_classes(old: FittedModel | Booster, examples: Examples) -> list[Any]:
    if isinstance(old, Booster):
        return _booster_classes(old, examples)
    if isinstance(old.model, TableClassifier):
        return list(old.model.target_.values)  # Its objective counts on their order.
    return np.asarray(old.model.classes_).tolist()


def _checked(old: FittedModel, examples: Examples) -> FittedModel | Booster:
    """Its Booster if that answers alike, which is saved as plain text; or else itself."""
    model = old.model
    if library := _BOOSTING_MODELS.get(type(model).__name__):
        with suppress(ValueError):
            inner = model.booster_ if library == "lightgbm" else model.get_booster()
            booster = _as_booster(inner, library, old.columns)
            answer = model.predict if examples.is_numeric else model.predict_proba
            as_text = booster.predict if examples.is_numeric else booster.probabilities
            if np.allclose(
                as_text(examples.table), answer(booster.frame(examples.table)), atol=1e-6
            ):
                return booster
    try:
        old.ask(examples.table, examples.target)
    except NotFittedError:
        raise unfitted(old.model) from None
    except (ValueError, TypeError, KeyError) as error:
        raise DataError(
            f"The {type(model).__name__} cannot answer for these rows: {error}\n"
            f"Give the columns as it was trained on them. {_USE_COLUMNS}"
        ) from error
    return old


def _as_booster(booster: Any, library: str, columns: Indices) -> Booster:
    text = booster.model_to_string() if library == "lightgbm" else booster.save_raw("json").decode()
    return Booster(library, text, columns)


def _with_threshold_in_use(inputs: Inputs) -> Inputs:
    """Notice a threshold that the old answers follow, as those of another library may."""
    examples = inputs.examples
    if inputs.objective.sets_predictions or examples.n_classes != 2:
        return inputs
    answers, given = inputs.old.ask(examples.table, examples.target)
    if answers is None or given is None:
        return inputs
    positive = inputs.objective.with_options(examples.target, examples.class_totals).positive
    if positive is None:
        return inputs
    chances, is_flagged = given[:, positive], answers == positive
    low, high = chances[~is_flagged].max(initial=0), chances[is_flagged].min(initial=1)
    if low >= high or low <= 0.5 <= high:
        return inputs
    rounded = (round(float(low + high) / 2, digits) for digits in range(1, 18))
    threshold = next((x for x in rounded if low < x <= high and x < 1), float(high))
    return replace(inputs, objective=Objective(positive, threshold))


def _taken_columns(model: Any, table: Table, not_features: list[str]) -> list[int]:
    """The positions of the old model's columns: by name, or else the first so many."""
    ours, count = table.schema.names, count_columns(model)
    if table.schema.named and (names := columns_taken(model, ours)):
        return find_columns(names, ours)
    if count is not None and len(ours) < count:
        raise DataError(f"The model takes {count} columns, but the table has {len(ours)}.")
    taken = [at for at, name in enumerate(ours) if name not in not_features or len(ours) == count]
    if count is not None and len(taken) > count:
        notice(f"The old model knows no column names, so it is given the first {count} columns.")
    return taken[:count]


def _columns_to_keep(
    table: Table, taken: list[int], answers: list[int], not_features: list[str]
) -> tuple[list[int], tuple[int, ...]]:
    """Those that either model uses; and the positions among them of the old model's alone."""
    barred = {*answers, *(at for at, x in enumerate(table.schema.names) if x in not_features)}
    if len(barred) == len(table.schema):
        raise DataError("The table has only answers and identifiers. Add the columns behind them.")
    others = [at for at in range(len(table.schema)) if at not in barred]
    if table.schema.named:  # Later rows of an array have every column, whether used or not.
        others = [
            others[x] for x in TablePreparer()._plan(table.select(others), None)._used_positions()
        ]
    kept = sorted({*taken, *others})
    return kept, tuple(position for position, at in enumerate(kept) if at in barred)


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
