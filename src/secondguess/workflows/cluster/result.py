"""The result of clustering a table."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_rand_score

from secondguess.learners.som.estimator import SelfOrganizingMap
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.workflows.cluster.document import clustering_document


@dataclass(frozen=True, eq=False, repr=False)
class Clustering(Result):
    """What ``cluster`` found.

    Attributes
    ----------
    model : SelfOrganizingMap
        Its ``labels_`` give each row's cluster.
    """

    model: SelfOrganizingMap
    _X: pd.DataFrame
    # A column that the map never saw, to compare the clusters with.
    _known: pd.Series | None

    def to_frame(self) -> pd.DataFrame:
        """Each row, from 1, with its cluster, its place on the map and its distance from there."""
        places = self.model.transform(self._X).astype(int).reset_index(drop=True)
        rows = pd.DataFrame({"row": np.arange(len(self._X)) + 1, "cluster": self.model.labels_})
        return rows.join(places).assign(distance=np.abs(self.model.score_samples(self._X)))

    def _crossed(self) -> pd.DataFrame:
        """How many rows of each known value (down) are in each cluster (across)."""
        assert self._known is not None
        return pd.crosstab(self._known.to_numpy(dtype=object), self.model.labels_)

    def _agreement(self) -> float:
        """The adjusted Rand index with the known column, over the rows that have a value."""
        assert self._known is not None
        codes = pd.factorize(self._known)[0]
        return float(adjusted_rand_score(codes[codes >= 0], self.model.labels_[codes >= 0]))

    def _document(self) -> Document:
        return clustering_document(self)
