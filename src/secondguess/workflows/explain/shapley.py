"""Each column's share in one row's probability: Shapley values, by sampling.

A walk starts at another row, and turns it into this one a column at a time. Each column is credited
with the change that its step made. Every walk is also taken in reverse, which cancels most of the
noise, and is exact where columns act alone or in pairs.
"""

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import random_generator
from secondguess.table.table import Table
from secondguess.workflows.explain.importance import used_positions

MAX_STARTS = 300
MIN_STARTS = 8
_PREDICTIONS = 20_000
_CELLS_AT_ONCE = 2**22


def column_shares(
    model: TableClassifier, row: Floats, others: Table, code: int, seed: int
) -> tuple[Floats, float]:
    """The shares, and the class's mean probability on the other rows: together, this row's."""
    random, positions = random_generator(seed), used_positions(model)
    n_steps, n_columns = len(positions), len(row)
    n_starts = int(np.clip(_PREDICTIONS // (2 * n_steps), MIN_STARTS, MAX_STARTS))
    # Few rows are each used equally often.
    n_starts -= n_starts % len(others) if len(others) < n_starts else 0
    starts = np.resize(random.permutation(len(others)), n_starts).repeat(2)
    forwards = random.permuted(np.tile(np.arange(n_steps), (n_starts, 1)), axis=1)
    turns = np.stack([forwards, n_steps - 1 - forwards], axis=1).reshape(-1, n_steps)

    chances = []
    n_parts = min(len(turns), 1 + turns.size * n_columns // _CELLS_AT_ONCE)
    for walks in np.array_split(np.arange(len(turns)), n_parts):
        cells = others.cells[starts[walks], None, :].repeat(n_steps + 1, axis=1)
        is_changed = turns[walks, None, :] < np.arange(n_steps + 1)[:, None]
        cells[..., positions] = np.where(is_changed, row[positions], cells[..., positions])
        found = model._proba_encoded(Table(others.schema, cells.reshape(-1, n_columns)))
        chances.append(found[:, code].reshape(len(walks), -1))
    along = np.vstack(chances)
    shares = np.zeros(n_columns)
    shares[positions] = np.take_along_axis(np.diff(along), turns, axis=1).mean(axis=0)
    return shares, float(along[:, 0].mean())
