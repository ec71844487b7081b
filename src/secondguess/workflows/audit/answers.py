"""Getting the answers to be audited: from a model of any library, or from the table."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.estimators.model import TableModel
from secondguess.core.scoring.objective import objective_of
from secondguess.core.targets import label_like, read_target
from secondguess.ensembles.correction.old_models import AnswerColumns, FittedModel
from secondguess.ensembles.rectifier.assorters import ask
from secondguess.evaluation.external.given import read_given
from secondguess.evaluation.external.other_models import (
    booster_library,
    columns_taken,
    predicts_numbers,
)
from secondguess.evaluation.new_rows.training_overlap import trained_share
from secondguess.runtime.errors import OptionError
from secondguess.runtime.unfitted import unfitted
from secondguess.table.encoding import as_pandas, encode
from secondguess.table.examples import target_array
from secondguess.table.schema import Column, find_columns
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import AuditedNumbers, AuditedRows
from secondguess.workflows.correct.old_model import as_old_model, inputs_from_model


def ask_model(model: Any, X: Any, y: Any) -> AuditedRows:
    if not hasattr(model, "predict"):
        raise OptionError(
            f"audit takes a fitted model first, not a {type(model).__name__}. For predictions "
            "made elsewhere, write audit(None, X, y, predicted=...) or probabilities=...."
        )
    if isinstance(model, TableModel):
        return _of_our_model(model, X, y)
    if booster_library(model) or predicts_numbers(model):
        return _as_for_correcting(model, X, y)
    if not hasattr(model, "classes_"):
        raise unfitted(model)
    return _of_other_classifier(model, X, y)


def _of_our_model(model: TableModel, X: Any, y: Any) -> AuditedRows:
    table = model._encode(X)
    share = trained_share(model, table) if model.fingerprint_ else None
    outputs = model._outputs_encoded(table)
    answers = model._own_predictions(table, outputs)
    # What the model drops stays out of the corrected model, which should save no identifiers.
    table = table.select(find_columns(model._needed_columns().names, table.schema.names))
    old = FittedModel(model, np.arange(len(table.schema)), takes_frame=True)
    known = replace(model.target_, name=target_array(y)[0])
    return replace(_labelled(old, table, y, known, answers, outputs), trained_share=share)


def _of_other_classifier(model: Any, X: Any, y: Any) -> AuditedRows:
    """Segments may use columns that it does not."""
    table = encode(X)
    taken, names = list(range(len(table.schema))), columns_taken(model, table.schema.names)
    if names is not None and table.schema.named and set(names) <= set(table.schema.names):
        taken = find_columns(names, table.schema.names)
    old = as_old_model(model, X, table, taken)
    is_all = taken == list(range(len(table.schema)))
    answers, given = ask(model, X if is_all else as_pandas(X).iloc[:, taken])
    if given is not None:
        # As when a neighbour-based model finds no neighbour, and answers with no class.
        answers = np.where(answers < 0, given.argmax(axis=1), answers)
        given = given + ~given.any(axis=1, keepdims=True)
    known = Column(target_array(y)[0], "nominal", tuple(np.asarray(model.classes_).tolist()))
    return _labelled(old, table, y, known, answers, given)


def _labelled(
    old: FittedModel, table: Table, y: Any, known: Column, answers: Any, outputs: Any
) -> AuditedRows:
    """From every row's answer and outputs, by position in ``known``."""
    examples = label_like(replace(known, declared=known.is_nominal), table, y)
    rows = np.flatnonzero(read_target(y, examples.is_numeric)[2])
    objective = objective_of(old.model)
    if examples.is_numeric:
        return AuditedNumbers(old, examples, rows, answers[rows], None, objective)
    if outputs is not None:
        outputs = outputs[rows] / outputs[rows].sum(axis=1, keepdims=True)
        outputs = np.pad(outputs, [(0, 0), (0, examples.n_classes - len(known.values))])
    return AuditedRows(old, examples, rows, answers[rows], outputs, objective)


def _as_for_correcting(model: Any, X: Any, y: Any) -> AuditedRows:
    inputs = inputs_from_model(model, X, y, [])
    examples, objective = inputs.examples, inputs.objective
    _, outputs = inputs.old.ask(examples.table, examples.target)
    assert outputs is not None
    given = (inputs.old, examples, inputs.rows, objective.decide(outputs))
    if examples.is_numeric:
        return AuditedNumbers(*given, None, objective)
    return AuditedRows(*given, outputs, objective, own_answers=False)


def read_answers(
    X: Any, y: Any, predicted: Any, probabilities: Any, numeric: bool | None
) -> AuditedRows:
    given = read_given(X, y, predicted, probabilities, numeric=numeric)
    return (AuditedNumbers if given.examples.is_numeric else AuditedRows)(
        AnswerColumns(given.model),
        given.examples,
        given.rows,
        given.answers,
        given.probabilities if given.has_probabilities else None,
        objective_of(given.model),
        own_answers=predicted is not None,
        hidden=tuple(given.model.positions),
    )
