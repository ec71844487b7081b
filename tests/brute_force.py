"""Shapley values from their definition: every coalition, against every background row."""

from itertools import product
from math import factorial

import numpy as np
import pandas as pd


def shapley_values(output, rows, background):
    """Of shape (rows, columns, outputs). ``output`` takes a frame, and gives (rows, outputs)."""
    n = rows.shape[1]
    coalitions = np.array(list(product([False, True], repeat=n)))
    both = pd.concat([background, rows], ignore_index=True)
    row, coalition, other = np.indices((len(rows), len(coalitions), len(background))).reshape(3, -1)
    sources = np.where(coalitions[coalition], len(background) + row[:, None], other[:, None])
    mixed = pd.DataFrame({x: both[x].array.take(sources[:, j]) for j, x in enumerate(both)})
    worth = output(mixed).reshape(len(rows), len(coalitions), len(background), -1).mean(axis=2)
    values = np.zeros((len(rows), n, worth.shape[2]))
    for number, members in enumerate(coalitions):
        size = members.sum()
        for column in np.flatnonzero(~members):
            gain = worth[:, number + 2 ** (n - 1 - column)] - worth[:, number]
            values[:, column] += gain * factorial(size) * factorial(n - 1 - size) / factorial(n)
    return values
