"""What a rectifier did, and the rules under which it overrules, for ``describe``."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.ensembles.rectifier.guard import Tally, tally
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import counted
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

_RULES_SHOWN = 10


@dataclass(frozen=True)
class Overruling:
    """A rule under which the rectifier overrules, its commonest change, and the effect."""

    rule: str
    instead_of: str
    prediction: str
    tally: Tally

    _upgrades: ClassVar = [Upgrade("prediction", rename={"answer": "prediction"})]

    def __str__(self) -> str:
        return (
            f"  If {self.rule}:\n"
            f"    {self.prediction}, not {self.instead_of} ({counted(self.tally.rows, 'row')}; "
            f"fixes {self.tally.fixed:,}, breaks {self.tally.broken:,})"
        )


@dataclass(frozen=True, eq=False)
class Account:
    """``outline`` is a surrogate tree, for a rectifier that has no rules of its own."""

    rectifier: str
    overall: Tally
    out_of_fold: bool
    overrulings: tuple[Overruling, ...] = ()
    n_rules: int = 0
    outline: C45Classifier | None = None

    def describe(self, blend: float | None) -> str:
        """``blend`` is the rectifier's share, or None if the guard set the rectifier aside."""
        overall = self.overall
        effect = (
            f"{'Out of fold' if self.out_of_fold else 'On the training rows'}, the rectifier "
            f"overruled {overall.overruled:,} of {counted(overall.rows, 'row')} "
            f"({overall.overruled / overall.rows:.1%}): it fixed {overall.fixed:,} and broke "
            f"{overall.broken:,} ({100 * overall.gain:+.1f} points of accuracy)."
        )
        if blend is None:
            doubt = "not clearly better than guessing" if overall.is_convincing else "no clear gain"
            return f"{effect}\nThat is {doubt}, so the model is its assorter alone."
        lines = [effect, f"It has a share of {blend:.2f} in the probabilities."]
        if self.overrulings:
            roughly = "" if self.outline is None else ", roughly"
            lines += [f"Where it overrules{roughly}:", *map(str, self.overrulings)]
        if self.n_rules > len(self.overrulings):
            lines.append(f"  ... and {counted(self.n_rules - len(self.overrulings), 'more rule')}")
        return "\n".join(lines)


def add_rules(
    account: Account, rectifier: TableClassifier, examples: Examples, before: Floats, after: Floats
) -> Account:
    """Add the rules. ``examples`` have the rectifier's columns, and the original classes."""
    old, new = before.argmax(axis=1), after.argmax(axis=1)
    overruled = old != new
    if not overruled.any():
        return account
    tree = (
        rectifier if isinstance(rectifier, C45Classifier) else _surrogate_tree(examples, overruled)
    )
    # In either tree, the first class means that the assorter's guess is kept.
    rules = {rule.node: rule for rule in tree._leaf_rules() if rule.class_weights.argmax() > 0}
    reached = tree._nodes_reached(examples.table)
    busiest = Counter(node for node in reached[overruled].tolist() if node in rules)

    overrulings = []
    for node, _ in busiest.most_common(_RULES_SHOWN):
        here = reached == node
        changes = Counter(zip(old[here & overruled], new[here & overruled], strict=True))
        instead_of, prediction = map(examples.target.spell, changes.most_common(1)[0][0])
        effect = tally(examples, before, after, among=here)
        overrulings.append(Overruling(str(rules[node]), instead_of, prediction, effect))
    return replace(
        account,
        overrulings=tuple(overrulings),
        n_rules=len(busiest),
        outline=None if tree is rectifier else tree,
    )


def _surrogate_tree(examples: Examples, overruled: Mask) -> C45Classifier:
    verdict = Column("verdict", "nominal", ("kept", "overruled"))
    verdicts = Examples(examples.table, verdict, overruled.astype(np.int32), np.ones(len(examples)))
    return C45Classifier(max_depth=6)._fit_encoded(verdicts)
