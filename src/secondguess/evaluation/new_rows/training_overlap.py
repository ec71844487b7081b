"""Finding how many of the rows given to a model are rows that it was trained on."""

from dataclasses import dataclass, field

import numpy as np

from secondguess.core.estimators.fingerprint import row_hashes
from secondguess.core.estimators.model import TableModel
from secondguess.table.table import Table

# A smaller overlap changes no score by much.
MIN_OVERLAP = 0.05


@dataclass
class TrainedRows:
    """Looks for the rows that a model was trained on. A member or a fold cannot tell."""

    model: TableModel
    hashes: list[np.ndarray] = field(default_factory=list)

    def add(self, table: Table) -> None:
        if self.model.fingerprint_:
            self.hashes.append(row_hashes(self.model._prepared(table)))

    @property
    def share(self) -> float:
        """About what part of the rows added were trained on; 0 if next to none."""
        fingerprint = self.model.fingerprint_
        share = fingerprint.overlap(np.concatenate(self.hashes)) if fingerprint else 0.0
        return share if share >= MIN_OVERLAP else 0.0


def trained_share(model: TableModel, table: Table) -> float:
    """About what part of a table from ``model._encode`` the model was trained on."""
    rows = TrainedRows(model)
    rows.add(table)
    return rows.share
