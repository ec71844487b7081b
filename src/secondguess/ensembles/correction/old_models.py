"""The model that is to be corrected, in each form that it can take."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from typing import Any, Protocol

import numpy as np
import pandas as pd

from secondguess.core.estimators.members import member_name
from secondguess.core.given_numbers import GivenNumbers
from secondguess.ensembles.rectifier.assorters import GivenAnswers, ask
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.errors import DataError
from secondguess.table.schema import Column
from secondguess.table.table import Table


class OldModel(Protocol):
    @property
    def name(self) -> str: ...

    def ask(self, table: Table, target: Column) -> tuple[Codes | None, Floats | None]:
        """Its own answers and its probabilities, by position in ``target``. One may be None.

        For a numeric target, None and the one column of its answers.
        """


@dataclass(frozen=True, eq=False)
class AnswerColumns:
    """Answers that were made elsewhere, and stand in the table."""

    given: GivenAnswers | GivenNumbers

    @property
    def name(self) -> str:
        names = (self.given.schema_[at].name for at in self.given.positions)
        return f"the answers in {', '.join(names)}"

    def ask(self, table: Table, target: Column) -> tuple[Codes | None, Floats | None]:
        if isinstance(self.given, GivenNumbers):
            return None, self.given._outputs_encoded(table)
        ranked = self.given._outputs_encoded(table)
        answers = None if self.given.predicted is None else ranked.argmax(axis=1).astype(np.int32)
        if not self.given.probabilities:
            return answers, None
        given = np.nan_to_num(self.given.given_probabilities(table, target)).clip(0)
        given = np.where(given.any(axis=1, keepdims=True), given, ranked)
        return answers, given / given.sum(axis=1, keepdims=True)


@dataclass(frozen=True, eq=False)
class FittedModel:
    """A model of any library, which takes these ``columns``, as a frame or as an array.

    ``integers`` are the positions among them that it was given as integers.
    """

    model: Any
    columns: Indices
    takes_frame: bool
    integers: tuple[int, ...] = ()

    @property
    def name(self) -> str:
        return member_name(self.model)

    def ask(self, table: Table, target: Column) -> tuple[Codes | None, Floats | None]:
        frame = table.select(self.columns).to_frame()
        for position in self.integers:
            if ((cells := frame.iloc[:, position]) % 1 == 0).all():
                frame.isetitem(position, cells.astype(np.int64))
        X = frame if self.takes_frame else frame.to_numpy()
        if not target.is_nominal:
            return None, _numbers(self.model.predict(X), len(table), self.name)
        answers, given = ask(self.model, X)
        codes = target.codes_of(np.asarray(self.model.classes_).tolist())
        if given is not None:
            # As when a neighbour-based model finds no neighbour, and answers with no class.
            answers = np.where(answers < 0, given.argmax(axis=1), answers)
            given = given + ~given.any(axis=1, keepdims=True)
        return codes[answers], None if given is None else _declared(given, codes, target)


@dataclass(frozen=True, eq=False)
class Booster:
    """A LightGBM or XGBoost ``Booster``, as that library's own text. Its classes come first."""

    library: str
    text: str
    columns: Indices

    @property
    def name(self) -> str:
        return f"a Booster of {self.library}"

    @cached_property
    def _booster(self) -> Any:
        if self.library == "lightgbm":
            return import_module("lightgbm").Booster(model_str=self.text)
        try:
            return import_module("xgboost").Booster(model_file=bytearray(self.text, "utf-8"))
        except ImportError:
            raise DataError("This model needs XGBoost. Run: pip install xgboost") from None

    def frame(self, table: Table) -> pd.DataFrame:
        """Both libraries take text only as categoricals."""
        table = table.select(self.columns)
        frame = table.to_frame()
        for position in np.flatnonzero(table.schema.is_nominal):
            values = list(table.schema[position].values)
            is_flag = not table.schema[position].declared and all(
                isinstance(value, bool) for value in values
            )
            cells = frame.iloc[:, position]
            frame.isetitem(
                position, cells.astype(float) if is_flag else pd.Categorical(cells, values)
            )
        return frame

    def predict(self, table: Table) -> Floats:
        frame = self.frame(table)
        if self.library == "lightgbm":
            given = self._booster.predict(frame)
        else:
            # As its scikit-learn classifier does, leave out the rounds after an early stop.
            rounds = int(self._booster.attr("best_iteration") or -1) + 1
            given = self._booster.inplace_predict(
                frame, iteration_range=(0, rounds), validate_features=False
            )
        return np.asarray(given, np.float64)

    def probabilities(self, table: Table) -> Floats:
        given = self.predict(table)
        return np.column_stack([1 - given, given]) if given.ndim == 1 else given

    def ask(self, table: Table, target: Column) -> tuple[Codes | None, Floats | None]:
        if not target.is_nominal:
            return None, _numbers(self.predict(table), len(table), "Booster")
        given = self.probabilities(table)
        return None, _declared(given, np.arange(given.shape[1], dtype=np.int32), target)

    def _is_sound(self) -> bool:
        return self.library in ("lightgbm", "xgboost") and type(self.text) is str


def _numbers(answers: Any, n_rows: int, name: str) -> Floats:
    numbers = np.asarray(answers, np.float64)
    if numbers.size != n_rows or not np.isfinite(numbers).all():
        raise DataError(f"The {name} must give each row one finite number.")
    return numbers.reshape(n_rows, 1)


def _declared(given: Floats, codes: Codes, target: Column) -> Floats:
    probabilities = np.zeros((len(given), len(target.values)))
    probabilities[:, codes] = given / given.sum(axis=1, keepdims=True)
    return probabilities
