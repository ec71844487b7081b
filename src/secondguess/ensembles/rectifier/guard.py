"""Whether to use the rectifier, and what it does, judged on rows that it did not see."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.errors import counted
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

# Overruling must fix more rows than it breaks by this many standard errors.
REQUIRED_STANDARD_ERRORS = 2.0
# Folds share training rows, so on noise their scores vary more than independent rows' would, and a
# rectifier reads a little of each fold's labels from the probabilities in the others.
_ERRORS_OVER_GUESSING = 4.5


@dataclass(frozen=True)
class Tally:
    """What overruling did to some rows. The gain is in accuracy, and follows the row weights."""

    rows: int
    overruled: int
    fixed: int
    broken: int
    gain: float
    standard_error: float

    @property
    def is_convincing(self) -> bool:
        return self.gain > REQUIRED_STANDARD_ERRORS * self.standard_error


def tally(examples: Examples, before: Floats, after: Floats, among: Mask | None = None) -> Tally:
    """Compare the predictions given before and after rectifying."""
    rows = slice(None) if among is None else among
    y, weights = examples.y[rows], examples.weights[rows]
    old, new = before[rows].argmax(axis=1), after[rows].argmax(axis=1)
    change = (new == y).astype(np.float64) - (old == y)
    weighted = change * weights / weights.sum()
    if examples.groups is not None:  # A group's rows are right or wrong together.
        weighted = np.bincount(examples.groups[rows], weighted)
    return Tally(
        rows=len(y),
        overruled=int((old != new).sum()),
        fixed=int((change > 0).sum()),
        broken=int((change < 0).sum()),
        gain=float(weighted.sum()),
        standard_error=float(np.sqrt((weighted**2).sum())),
    )


def beats_guessing(examples: Examples, probabilities: Floats) -> bool:
    """Whether these predictions are clearly better than always giving the commonest class.

    On noise, an assorter can be unlucky enough that doing the opposite looks like a gain.
    """
    shares = np.broadcast_to(examples.class_totals, probabilities.shape)
    over_guessing = tally(examples, shares, probabilities)
    return over_guessing.gain > _ERRORS_OVER_GUESSING * over_guessing.standard_error


def best_blend(examples: Examples, assorted: Floats, rectified: Floats) -> float:
    """The rectifier's share, from 0 to 1, in the mixture of least squared error."""
    shortfall = -assorted
    shortfall[np.arange(len(examples)), examples.y] += 1
    step = rectified - assorted
    length = examples.weights @ (step * step).sum(axis=1)
    along = examples.weights @ (step * shortfall).sum(axis=1)
    return float(np.clip(along / length, 0, 1)) if length > 0 else 0.0


def mix(assorted: Floats, rectified: Floats, share: float) -> Floats:
    """Blend the two. A trace of the assorter always stays, so that its ranking breaks ties."""
    share = min(share, 1 - 1e-9)
    return (1 - share) * assorted + share * rectified


_RULES_SHOWN = 10


@dataclass(frozen=True)
class Overruling:
    """A rule under which the rectifier overrules, its commonest change, and the effect."""

    rule: str
    instead_of: str
    answer: str
    tally: Tally

    def __str__(self) -> str:
        return (
            f"  If {self.rule}:\n"
            f"    {self.answer}, not {self.instead_of} ({counted(self.tally.rows, 'row')}; "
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
        instead_of, answer = map(examples.target.spell, changes.most_common(1)[0][0])
        effect = tally(examples, before, after, among=here)
        overrulings.append(Overruling(str(rules[node]), instead_of, answer, effect))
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
