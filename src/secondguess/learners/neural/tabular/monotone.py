"""Keeping the tabular network monotone, by the signs of its weights.

Every unit rises with the constrained columns, falls with them, or does not see them. A ReLU keeps
that so. A weight between two units that go the same way is never negative, and between others never
positive. Falling units give the concave shapes that rising ones alone could not. The fitted network
is an ordinary one, so nothing else knows of this.
"""

import numpy as np

from secondguess.learners.neural.tabular.network import InputEncoder, Network, Parameters
from secondguess.runtime.arrays import Indices

# The share of the hidden units that see the constrained columns.
_SEEING_SHARE = 0.75


class SignBounds:
    """``directions`` has 1, -1 or 0 for each column of the table."""

    def __init__(self, parameters: Parameters, encoder: InputEncoder, directions: Indices) -> None:
        design, (n_numbers, n_mixes, _) = encoder.design, parameters["mixes"].shape
        of_numbers = np.pad(directions[design.numeric], (0, n_numbers - len(design.numeric)))
        of_codes = np.pad(directions[design.nominal], (0, len(design.marked)))
        of_embeddings = of_codes.repeat(parameters["embeddings"].shape[1])
        before = np.concatenate([of_numbers, np.zeros(n_numbers * n_mixes), of_embeddings])

        # Sines go up and down, so a constrained number has none.
        room = np.where(of_numbers, 0, np.inf).astype(np.float32)[:, None, None]
        self._bounds = {"mixes": (-room, room)}
        n_layers = Network(parameters).n_layers
        for layer in range(n_layers):
            name = f"weights_{layer}"
            after = _unit_directions(len(parameters[name]), is_output=layer == n_layers - 1)
            signs = np.where(before == 0, np.nan, np.outer(after, before))
            low, high = np.where(signs >= 0, 0, -np.inf), np.where(signs <= 0, 0, np.inf)
            self._bounds[name], before = (low.astype(np.float32), high.astype(np.float32)), after
        self._ordered = [
            encoder.codes(design.slots[column][:-1], int(column))
            for column in np.flatnonzero(of_codes)
        ]

    def start(self, parameters: Parameters) -> None:
        """Turn random parameters round, where to clip them would waste half."""
        for name, (low, high) in self._bounds.items():
            values = parameters[name]
            values[(values < low) | (values > high)] *= -1
        for rows in self._ordered:
            parameters["embeddings"][rows] = np.sort(parameters["embeddings"][rows], axis=0)
        self.enforce(parameters)

    def enforce(self, parameters: Parameters) -> None:
        for name, (low, high) in self._bounds.items():
            np.minimum(np.maximum(parameters[name], low), high, out=parameters[name])
        embeddings = parameters["embeddings"]
        for rows in self._ordered:  # Each of an embedding's numbers rises with the category.
            values = embeddings[rows]
            from_above = np.minimum.accumulate(values[::-1])[::-1]
            embeddings[rows] = (np.maximum.accumulate(values) + from_above) / 2


def _unit_directions(n_units: int, is_output: bool) -> Indices:
    """The last output rises, and of two the first falls."""
    if is_output:
        return np.array([-1, 1])[-n_units:]
    seeing = np.resize([1, -1], round(_SEEING_SHARE * n_units))
    return np.pad(seeing, (0, n_units - len(seeing)))
