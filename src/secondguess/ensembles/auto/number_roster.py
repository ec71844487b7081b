"""The roster for a numeric target, as changes to that for classes."""

from dataclasses import replace

from secondguess.ensembles.auto.recipes import Recipe
from secondguess.ensembles.auto.roster import EFFORTS, ROSTER

_FOR_CLASSES = {recipe.key: recipe for recipe in ROSTER}

NUMBER_ROSTER = [
    replace(_FOR_CLASSES["boosting"], suits=lambda s, effort: s.rows > 300),
    _FOR_CLASSES["network"],
    _FOR_CLASSES["random_boosting"],
    _FOR_CLASSES["forest"],
    _FOR_CLASSES["extra_trees"],
    _FOR_CLASSES["laplace"],
    Recipe(
        key="linear",
        name="linear",
        learner="linear",
        efforts=EFFORTS,
        options=lambda s, effort: {"alpha": 10.0},
        seconds=lambda s: (0.005 + 3e-7 * s.cells, 5e-8 * s.cells),
        time_share=0.4,
        may_sample=True,
        is_fallback=True,
    ),
]
