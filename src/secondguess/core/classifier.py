"""The base class of every classifier."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from secondguess.core.model import TableModel
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.columns import sorted_labels
from secondguess.table.examples import Examples, require_two_classes
from secondguess.table.table import Table


class TableClassifier(ClassifierMixin, TableModel):
    """A model whose outputs are probabilities, and whose predictions are classes.

    A subclass writes ``_fit``, ``_proba`` and ``_describe``. Inside the package, classes are
    positions in the declared order, seen or not; users get the sorted ``classes_`` that were seen.
    """

    seen_classes_: Mask

    score = TableModel.score  # And not the mixin's.

    _upgrades: ClassVar = [
        Upgrade("conventions"),  # These two added what is now the signature.
        Upgrade("split_keys"),
        Upgrade("objective", rename={"decision_": "objective_"}, add={"objective_": None}),
        Upgrade("profile", add={"profile_": None}),
    ]

    def _proba(self, table: Table) -> Floats:
        """Probabilities of shape (rows, declared classes)."""
        raise NotImplementedError

    def _outputs(self, table: Table) -> Floats:
        return self._proba(table)

    def _decide(self, probabilities: Floats) -> Codes:
        """The class to predict for each row: by default, the most probable."""
        return self._objective.decide(probabilities, self.seen_classes_)

    def predict_proba(self, X: Any) -> Floats:
        """Each row's probabilities, with a column for each of ``classes_``."""
        return self._for_user(self._outputs_encoded(self._encode(X)))

    @property
    def classes_(self) -> np.ndarray:
        """The classes seen in training, sorted."""
        return self._labels(self._class_order())

    def _accept(self, examples: Examples) -> Examples:
        require_two_classes(examples)
        return examples

    def _remember_examples(self, examples: Examples) -> None:
        super()._remember_examples(examples)
        self.seen_classes_ = np.bincount(examples.y, minlength=examples.n_classes) > 0

    def _adopt(self, member: Any) -> None:
        self.seen_classes_ |= member.seen_classes_

    def _outputs_encoded(self, table: Table) -> Floats:
        """Probabilities of shape (rows, declared classes), with none for a class never seen."""
        probabilities = super()._outputs_encoded(table)
        if all(self.seen_classes_.tolist()):
            return probabilities
        probabilities = np.maximum(probabilities, np.finfo(float).tiny) * self.seen_classes_
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _score_predictions(self, predicted: Codes, examples: Examples) -> float:
        truth = self.target_.codes_of(examples.target.values)[examples.y]
        return float(np.average(predicted == truth, weights=examples.weights))

    def _class_order(self) -> Indices:
        """The declared position of each of ``classes_``."""
        seen = [self.target_.values[code] for code in np.flatnonzero(self.seen_classes_)]
        return self.target_.codes_of(sorted_labels(seen)).astype(np.intp)

    def _for_user(self, probabilities: Floats) -> Floats:
        return probabilities[:, self._class_order()]

    def _labels(self, codes: Codes | Indices) -> np.ndarray:
        values = self.target_.values
        is_numeric = all(isinstance(value, int | float) for value in values)
        return (np.array(values) if is_numeric else np.fromiter(values, dtype=object))[codes]
