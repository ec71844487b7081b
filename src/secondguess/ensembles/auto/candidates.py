"""The candidates for one table, from its kind of target, the roster and the user's options.

Predictions have shape (rows, outputs): probabilities for classes, or one column for a number.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from secondguess.core.estimators.adapter import as_is
from secondguess.core.estimators.members import member_name
from secondguess.core.estimators.outside import is_made_for_frames
from secondguess.ensembles.auto.roster import MANY_CLASSES, Effort, Recipe, Shape
from secondguess.learners.boosted_trees.encodings import MANY_VALUES
from secondguess.learners.discriminant import MAX_VALUES
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.deadline import current_deadline
from secondguess.runtime.options import NONE, Rule, list_of, one_of
from secondguess.table.examples import Examples
from secondguess.table.text.scores import is_only_text, read_columns, score_columns


class Calibration(Protocol):
    def apply(self, predicted: Floats) -> Floats: ...


class Mixer(Protocol):
    """``weights`` has one for each member, and none is negative."""

    @property
    def weights(self) -> Floats: ...

    def apply(self, of_members: Floats) -> Floats:
        """From calibrated predictions of shape (members, rows, outputs)."""


class Task(Protocol):
    """Holds the training rows' targets. ``rows`` are positions among them."""

    @property
    def roster(self) -> Sequence[Recipe]: ...

    @property
    def learners(self) -> Mapping[str, Callable[..., Any]]:
        """The model for each of the roster's learners."""

    def calibrate(self, predicted: Floats, rows: Indices, is_coarse: bool) -> Calibration:
        """From out-of-fold predictions. Coarse ones are means of a few votes."""

    def mix(self, of_members: list[Floats], rows: Indices) -> Mixer:
        """From each member's calibrated out-of-fold predictions."""

    def loss(self, of_members: list[Floats], rows: Indices) -> float:
        """The loss on these rows of the mixture that is fitted to them."""

    def score(self, predicted: Floats) -> float:
        """What the description shows of a member."""

    def residuals(self, examples: Examples, predicted: Floats) -> Floats:
        """What the predictions miss of these examples' targets, in at most a few columns."""


DEFAULT = "default"


@dataclass(frozen=True, eq=False)
class Candidate:
    """``make`` builds the model from options. ``on_trial``, it must prove itself on one fold."""

    recipe: Recipe
    make: Callable[..., Any]
    on_trial: bool = False


def members_rule(model: Rule, roster: Sequence[Recipe]) -> Rule:
    """For the ``members`` option, given the rule for a model and a task's roster."""
    names = dict.fromkeys(recipe.key for recipe in roster)
    member = model | one_of(DEFAULT, *names)
    either = member | list_of(member) | NONE
    return Rule(f"None, or a list in which each is {member.allowed}", either.accepts)


def shape_of(examples: Examples) -> Shape:
    table = examples.table
    width = int(np.clip(table.schema.n_values, 1, MAX_VALUES).sum())
    is_constrained = examples.constraints is not None
    has_text = bool(score_columns(table.schema, examples.target).size)
    of_text = has_text, has_text and is_only_text(table.schema)
    sizes = len(table), len(table.schema), width, examples.n_outputs
    many_valued = np.count_nonzero(table.schema.n_values >= MANY_VALUES)
    return Shape(*sizes, is_constrained, *of_text, int(many_valued))


def hidden_scores(examples: Examples, members: Any) -> tuple[int, ...]:
    """The columns that only the linear models of text are to get."""
    keys = {member for member in listed_members(members) if isinstance(member, str)}
    if examples.n_outputs <= MANY_CLASSES or keys.isdisjoint([DEFAULT, "text"]):
        return ()
    return tuple(read_columns(examples.table.schema))


def choose_candidates(task: Task, shape: Shape, effort: Effort, members: Any) -> list[Candidate]:
    """In the roster's order, and then the user's own. One that is asked for is always tried."""
    asked = listed_members(members)
    keys = {member for member in asked if isinstance(member, str)}
    is_limited = current_deadline().is_limited
    text_leads = shape.has_text and shape.outputs > MANY_CLASSES

    def is_default(recipe: Recipe) -> bool:
        if recipe.reads_text or (text_leads and shape.only_text):
            is_read = recipe.reads_text and shape.has_text and recipe.suits(shape, effort)
            return DEFAULT in keys and is_read
        suits = effort.name in recipe.efforts and recipe.suits(shape, effort)
        return DEFAULT in keys and (suits or (recipe.is_fallback and is_limited))

    def is_on_trial(recipe: Recipe) -> bool:
        return not recipe.reads_text and (text_leads or recipe.on_trial(shape))

    candidates = [
        Candidate(x, task.learners[x.learner], x.key not in keys and is_on_trial(x))
        for x in task.roster
        if x.key in keys or is_default(x)
    ]
    counts = Counter(candidate.recipe.name for candidate in candidates)
    for model in (member for member in asked if not isinstance(member, str)):
        name = member_name(model)
        counts[name] += 1
        name += f" ({counts[name]})" if counts[name] > 1 else ""
        candidates.append(
            Candidate(Recipe(key="", name=name, learner=""), partial(given_member, model))
        )
    return candidates


def listed_members(members: Any) -> list[Any]:
    members = DEFAULT if members is None else members
    return list(members) if isinstance(members, list | tuple | np.ndarray) else [members]


def given_member(model: Any) -> Any:
    return as_is(model) if is_made_for_frames(model) else model
