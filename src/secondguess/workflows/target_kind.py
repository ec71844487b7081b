"""What a workflow's options say of its target: classes or a number, and the models to match."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any, Generic, TypeVar

import numpy as np

from secondguess.core.scoring.losses import LOSS
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_objective import objective_for
from secondguess.io.datasets import ReadOptions, as_names
from secondguess.runtime.errors import OptionError
from secondguess.runtime.options import NONE
from secondguess.table.examples import Examples
from secondguess.table.labels import LabelIndex

Models = TypeVar("Models")


def stated_kind(y: Any, reading: ReadOptions) -> bool | None:
    """True if ``numeric`` names the target's column, False if ``nominal`` does, or else None."""
    name = getattr(y, "name", None)
    for names, is_numeric in [(reading.get("nominal"), False), (reading.get("numeric"), True)]:
        if name is not None and LabelIndex(list(map(str, as_names(names)))).find(str(name)) >= 0:
            return is_numeric
    return None


def kind_of_predictions(
    y: Any, reading: ReadOptions, loss: Any, class_options: Iterable[Any]
) -> bool | None:
    """For given predictions: whether the options make the target a number, or None."""
    if loss is not None:
        return True
    stated = stated_kind(y, reading)
    return None if stated and any(x is not None for x in class_options) else stated


def judged_by(
    own: Objective, examples: Examples, positive: Any, threshold: Any, costs: Any, loss: Any
) -> Objective:
    """A fitted model's objective with the user's options, on rows that may lack some classes."""
    if examples.is_numeric:
        return objective_for(examples, positive, threshold, costs, loss, own)
    if loss is not None:
        raise OptionError("--loss is for a numeric target, but the model predicts classes.")
    known = np.ones(examples.n_classes, bool)
    return own.with_options(
        examples.target, examples.class_totals, positive, threshold, costs, known
    )


class ModelsByKind(Generic[Models]):
    """The user's models for each kind of target that they can serve, as ``forest`` can both.

    ``build`` takes whether the target is a number, or None to go by the models themselves.
    ``class_options`` are the values of options such as ``costs``.
    """

    def __init__(
        self,
        build: Callable[[bool | None], Models],
        reading: ReadOptions,
        loss: Any = None,
        class_options: Iterable[Any] = (),
    ) -> None:
        (LOSS | NONE).check("loss", loss)
        self._build, self._reading = build, reading
        self._wants_classes = any(option is not None for option in class_options)
        self.built: dict[bool, Models] = {} if loss is None else {True: build(True)}
        for is_numeric in (False, True) if loss is None else ():
            with suppress(OptionError):
                self.built[is_numeric] = build(is_numeric)
        if not self.built:
            build(None)  # Its error is the one to show, unless each model is right in itself.
            raise OptionError(
                "Some of the models are for classes and some for numbers. Give those of one kind."
            )

    def stated(self, y: Any) -> bool | None:
        """Whether the target is a number, or None if its values must decide."""
        stated = stated_kind(y, self._reading)
        if stated is False and False not in self.built:
            raise OptionError(
                f"--nominal makes classes of {y.name!r}, but the model or --loss is for a number. "
                "Leave out one or the other."
            )
        if len(self.built) == 1:
            return True in self.built
        return None if stated and self._wants_classes else stated
