"""The rectifier's problem of ranks, and whether its overruling is worth using on unseen rows."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import numpy as np

from secondguess.core.classifier import TableClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask
from secondguess.runtime.errors import counted
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.table import Table

Append = Literal["class", "probabilities"] | None


def rank_order(probabilities: Floats) -> Indices:
    """Each row's classes from most to least probable, equal ones in declared order."""
    return np.argsort(-probabilities, axis=1, kind="stable")


def true_ranks(order: Indices, y: Codes) -> Codes:
    """Where each row's true class stands in its order, from 0."""
    return (order == y[:, None]).argmax(axis=1).astype(np.int32)


def rank_examples(examples: Examples, order: Indices) -> Examples:
    """The same rows, with the true class's rank as their class. Every rank is declared."""
    target = Column("rank", "nominal", tuple(range(1, examples.n_classes + 1)))
    return examples.with_target(target, true_ranks(order, examples.y))


def append_columns(table: Table, probabilities: Floats, target: Column, append: Append) -> Table:
    """The rectifier's columns: the table's own, then the assorter's output."""
    if append is None:
        return table
    order = rank_order(probabilities)
    columns = [Column("first guess", "nominal", target.values)]
    cells: list[np.ndarray] = [order[:, 0]]
    if append == "probabilities" and len(target.values) > 1:
        # Rounded, or a rectifier would split on noise and on which fold's model gave the figure.
        rounded = probabilities.round(6)
        best_two = np.take_along_axis(rounded, order[:, :2], axis=1)
        columns += [Column("margin"), *(Column(f"p({value})") for value in target.values)]
        cells += [best_two[:, 0] - best_two[:, 1], *rounded.T]
    return table.with_columns(_named_apart(columns, table), np.column_stack(cells))


def _named_apart(columns: list[Column], table: Table) -> list[Column]:
    taken, prefix = set(table.schema.names), ""
    while any(prefix + column.name in taken for column in columns):
        prefix += "assorter's "
    return [Column(prefix + column.name, column.kind, column.values) for column in columns]


@dataclass(frozen=True, eq=False)
class RankLabels:
    """The rectifier's classes. Each stands for a rank and, if refined, for the class there too.

    A label whose class is -1 fits whichever class holds its rank.
    """

    ranks: Codes
    classes: Codes

    def to_classes(self, of_labels: Floats, order: Indices) -> Floats:
        """Turn probabilities of labels into probabilities of classes.

        A label that contradicts a row's ranking gets none; if all do, the first guess stands.
        """
        of_ranks = np.zeros(order.shape)
        for label, (rank, code) in enumerate(zip(self.ranks, self.classes, strict=True)):
            of_ranks[:, rank] += of_labels[:, label] * ((code < 0) | (order[:, rank] == code))
        of_ranks[~of_ranks.any(axis=1), 0] = 1.0
        of_classes = np.empty_like(of_ranks)
        np.put_along_axis(of_classes, order, of_ranks / of_ranks.sum(axis=1, keepdims=True), axis=1)
        return of_classes


def relabel(examples: Examples, order: Indices, refined: bool) -> tuple[Examples, RankLabels]:
    """The rectifier's training set, with labels {1, 2, ...} or, if refined, {1, 2A, 2B, ...}."""
    ranked = rank_examples(examples, order)
    if not refined:
        ranks = np.arange(examples.n_classes, dtype=np.int32)
        return ranked, RankLabels(ranks, np.full_like(ranks, -1))
    pairs = np.column_stack([ranked.y, np.where(ranked.y == 0, -1, examples.y)])
    distinct, y = np.unique(pairs, axis=0, return_inverse=True)
    names = tuple(
        f"{rank + 1}" + (f": {examples.target.values[code]!r}" if code >= 0 else "")
        for rank, code in distinct
    )
    target = Column("rank", "nominal", names)
    relabelled = examples.with_target(target, y.ravel())
    return relabelled, RankLabels(distinct[:, 0].copy(), distinct[:, 1].copy())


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
