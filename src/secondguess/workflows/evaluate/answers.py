"""The answers to be scored: of our model, of another library's, or made elsewhere."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from secondguess.core.estimators.model import TableModel
from secondguess.core.estimators.regressor import TableRegressor
from secondguess.core.scoring.objective import Objective, objective_of
from secondguess.core.targets import read_target
from secondguess.ensembles.rectifier.assorters import ask
from secondguess.evaluation.external.given import read_given
from secondguess.evaluation.external.other_models import (
    column_names,
    columns_taken,
    count_columns,
    own_objective,
)
from secondguess.evaluation.new_rows.changes import UnseenValues
from secondguess.evaluation.new_rows.training_overlap import TrainedRows
from secondguess.evaluation.scores.scored_rows import ScoredRows
from secondguess.io.datasets import Dataset, Input
from secondguess.runtime.arrays import Floats, Indices, Targets
from secondguess.runtime.errors import DataError, counted, notice
from secondguess.runtime.options import REGRESSOR
from secondguess.runtime.unfitted import unfitted
from secondguess.table.encoding import as_pandas
from secondguess.table.examples import Examples, encode_weights, target_array
from secondguess.table.schema import Column, Schema
from secondguess.table.split_keys import is_among, is_name
from secondguess.table.table import Table


@dataclass(frozen=True, eq=False)
class Answers:
    """Scored rows, and what is known of their source."""

    rows: ScoredRows
    # The classes that can be answered. Those of ``rows`` may go on. A number has none.
    known: Column
    objective: Objective = field(default_factory=Objective)
    has_probabilities: bool = True
    # False for bare probabilities, which are still to be decided.
    has_answers: bool = True
    trained_share: float = 0.0
    # True for rows that ``monitor`` picked.
    is_stratified: bool = False


class Source:
    """The user's table. ``keys`` are ``by`` and ``groups``: each a name, the values, or None."""

    def __init__(self, table: Input, keys: dict[str, Any], seed: int, spill: Any) -> None:
        self._table, self._keys, self._seed, self._spill = table, keys, seed, spill
        self._names = list(dict.fromkeys(key for key in keys.values() if is_name(key)))

    def of_our_model(self, model: TableModel, coverage: float | None = None) -> Answers:
        # Values that come apart from the file belong to all its rows at once.
        whole = any(key is not None and not is_name(key) for key in self._keys.values())
        batches = self._table.batches_like(model._signature, whole=whole, keep=self._names)
        return self.of_batches(model, batches, coverage)

    def of_batches(
        self, model: TableModel, batches: Iterable[Dataset], coverage: float | None = None
    ) -> Answers:
        """With ``coverage``, a regressor's outputs are followed by its low and high bounds."""
        unseen, trained = UnseenValues(model), TrainedRows(model)
        scored = ScoredRows(model.target_, self._seed, self._spill)
        encoded = ((batch, model._encode(batch.X)) for batch in batches)
        for data, examples, rows in _labelled(encoded, model._is_numeric):
            unseen.add(examples.table)
            trained.add(examples.table)
            outputs = model._outputs_encoded(examples.table)
            by, groups = self._keys_of(data.kept, len(data.y), rows)
            names = list(getattr(data.frame, "columns", ()))
            if groups is None and is_among(model.signature_.group_column, names):
                groups = data.frame[
                    self._table.columns(data.frame, [model.signature_.group_column])[0]
                ]
                groups = groups.iloc[rows]
            answers = model._own_predictions(examples.table, outputs)
            if coverage and isinstance(model, TableRegressor):
                bounds = model._bounds(model._intervals(), examples.table, answers, coverage)
                outputs = np.column_stack([outputs, bounds])
            scored.add(examples, outputs, answers, by, groups)
        unseen.tell()
        return Answers(scored, model.target_, objective_of(model), trained_share=trained.share)

    def of_other_model(self, model: Any) -> Answers:
        if REGRESSOR.accepts(model):
            return self._of_other_regressor(model)
        if not hasattr(model, "classes_"):
            raise unfitted(model)
        data = self._table.read()
        answers, given = ask(model, self._features(model, data.X))
        known = Column("class", "nominal", tuple(np.asarray(model.classes_).tolist()))
        probabilities = np.eye(len(known.values))[answers] if given is None else given
        scored = self._scored(data, known, probabilities, answers)
        return Answers(scored, known, has_probabilities=given is not None)

    def _of_other_regressor(self, model: Any) -> Answers:
        data = self._table.read()
        try:
            answers = np.asarray(model.predict(self._features(model, data.X)), np.float64)
        except NotFittedError:
            raise unfitted(model) from None
        if answers.size != len(answers) or not np.isfinite(answers).all():
            raise DataError(f"The {type(model).__name__} must give each row one finite number.")
        known = Column(target_array(data.y, "target")[0])
        scored = self._scored(data, known, answers.reshape(-1, 1), answers.ravel())
        return Answers(scored, known, own_objective(model))

    def _scored(
        self, data: Dataset, known: Column, outputs: Floats, answers: Targets
    ) -> ScoredRows:
        scored = ScoredRows(known, self._seed, self._spill)
        no_columns = Table(Schema(()), np.empty((len(answers), 0)))
        for _, examples, rows in _labelled([(data, no_columns)], not known.is_nominal):
            keys = self._keys_of(data.frame, len(answers), rows)
            scored.add(examples, outputs[rows], answers[rows], *keys)
        return scored

    def of_columns(
        self, predicted: Any, probabilities: Any, kind: Callable[[Any], bool | None]
    ) -> Answers:
        """``kind`` says whether the options make a target numeric."""
        data = self._table.read()
        given = read_given(data.X, data.y, predicted, probabilities, data.weights, kind(data.y))
        examples, counts = given.examples, given.examples.weights > 0
        scored = ScoredRows(examples.target, self._seed, self._spill)
        keys = self._keys_of(data.frame, len(data.y), given.rows[counts])
        scored.add(examples.take(counts), given.probabilities[counts], given.answers[counts], *keys)
        objective = given.model._objective
        return Answers(
            scored, examples.target, objective, given.has_probabilities, predicted is not None
        )

    def _features(self, model: Any, X: Any) -> Any:
        """Without the columns, such as ``by``, that another library's model was not fitted on."""
        if not isinstance(X, pd.DataFrame):
            return X
        if names := columns_taken(model, list(X)):
            return X[self._table.columns(X, names)].set_axis(column_names(model), axis=1)
        if X.shape[1] > (count_columns(model) or X.shape[1]):
            return X.drop(columns=self._table.columns(X, self._names))
        return X

    def _keys_of(self, frame: Any, n_rows: int, rows: Indices) -> Iterator[pd.Series | None]:
        for option, key in self._keys.items():
            if is_name(key):
                frame = as_pandas(frame)
                key = frame[self._table.columns(frame, [key])[0]]
            elif key is not None and np.shape(key) != (n_rows,):
                raise DataError(
                    f"{option} must name a column, or hold a value for each of "
                    f"{counted(n_rows, 'row')}; it has shape {np.shape(key)}."
                )
            yield None if key is None else pd.Series(np.asarray(key, dtype=object)[rows])


def _labelled(
    batches: Iterable[tuple[Dataset, Table]], numeric: bool
) -> Iterator[tuple[Dataset, Examples, Indices]]:
    """Each batch's rows that have a target and a weight, and their positions in it."""
    n_unlabelled, n_scored, name = 0, 0, "the target"
    for data, table in batches:
        labels, codes, is_known = read_target(data.y, numeric)
        name, weights = labels.name, data.weights
        if len(codes) != len(table):
            raise DataError(f"X has {counted(len(table), 'row')}, but y has {len(codes):,}.")
        is_weightless = weights is not None and not np.any(weights)
        weights = np.zeros(len(codes)) if is_weightless else encode_weights(weights, len(codes))
        rows = np.flatnonzero(is_known & (weights > 0))
        n_unlabelled, n_scored = n_unlabelled + int((~is_known).sum()), n_scored + len(rows)
        if len(rows):
            yield data, Examples(table, labels, codes, weights).take(rows), rows
    if not n_scored:
        raise DataError(f"No row has a value for {name!r}, so none can be scored.")
    if n_unlabelled:
        notice(f"Left out {counted(n_unlabelled, 'row')} with no value for {name!r}.")
