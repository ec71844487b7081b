"""All that the pool needs to know about a kind of target. See ``classes`` and ``numbers``.

Answers have shape (rows, outputs): probabilities for classes, or one column for a number.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

from secondguess.ensembles.auto.recipes import Recipe
from secondguess.runtime.arrays import Floats, Indices
from secondguess.table.examples import Examples


class Calibration(Protocol):
    def apply(self, answers: Floats) -> Floats: ...


class Mixer(Protocol):
    """``weights`` has one for each member, and none is negative."""

    @property
    def weights(self) -> Floats: ...

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated answers of shape (members, rows, outputs)."""


class Task(Protocol):
    """Holds the training rows' targets. ``rows`` are positions among them."""

    @property
    def roster(self) -> Sequence[Recipe]: ...

    @property
    def learners(self) -> Mapping[str, Callable[..., Any]]:
        """The model for each of the roster's learners."""

    def calibrate(self, answers: Floats, rows: Indices, is_coarse: bool) -> Calibration:
        """From out-of-fold answers. Coarse ones are means of a few votes."""

    def mix(self, of_members: list[Floats], rows: Indices) -> Mixer:
        """From each member's calibrated out-of-fold answers."""

    def loss(self, of_members: list[Floats], rows: Indices) -> float:
        """The loss on these rows of the mixture that is fitted to them."""

    def score(self, answers: Floats) -> float:
        """What the description shows of a member."""

    def residuals(self, examples: Examples, answers: Floats) -> Floats:
        """What the answers miss of these examples' targets, in at most a few columns."""
