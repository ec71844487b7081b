"""Predictions after each member, so that users can see how many members pay."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.table.examples import label_table
from secondguess.table.table import Table


class StagedClassifier(TableClassifier):
    """An ensemble that grew one member at a time. A subclass writes ``_stages``."""

    def _stages(self, table: Table) -> Iterator[Floats]:
        """New probabilities after each member, with none for a class never seen."""
        raise NotImplementedError

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """The probabilities of the first member, of the first two, and so on."""
        return map(self._for_user, self._stages(self._encode(X)))

    def staged_predict(self, X: Any) -> Iterator[np.ndarray]:
        """The classes that the first member answers, the first two, and so on."""
        return (self._labels(self._decide(stage)) for stage in self._stages(self._encode(X)))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """The accuracy of the first member, of the first two, and so on."""
        examples = label_table(self._encode(X), y, sample_weight)
        return (
            self._score_answers(self._decide(x), examples) for x in self._stages(examples.table)
        )
