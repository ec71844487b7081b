"""AutoClassifier: the default model, which rectifies its pool only where that leaves it errors."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.prepared import PreparingClassifier
from secondguess.core.scoring.metrics import Predictions, accuracy, log_loss
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import members_rule
from secondguess.ensembles.auto.pool import ClassTask, Pool
from secondguess.ensembles.auto.second_level import spurious_gain
from secondguess.ensembles.rectifier.account import Account
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.ensembles.rectifier.guard import tally
from secondguess.ensembles.rectifier.ranks import RankLabels, rank_order
from secondguess.learners.boosted_trees.encodings import axis_of
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.deadline import current_deadline
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.monotone import Monotone
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.summaries import FEWEST_ROWS
from secondguess.table.table import Table
from secondguess.table.text.embeddings import Embed

# Many parts of the table are looked at, so one must stand further out than the guard asks.
_STANDARD_ERRORS = 3.5
# About what C4.5 takes for a cell, over all its folds.
_SECONDS_A_CELL = 5e-6


class ScreenedRectifier(AssorterRectifierClassifier):
    """Spares the time to fit, and on a first run to compile, a tree that the guard would refuse."""

    def _fit_rectifier(self, examples: Examples, folds: Folds, assorted: Floats) -> Floats:
        cells = examples.table.cells.size + assorted.size
        # A rectifier overrules the pool in places, which no monotone constraint would survive.
        may_try = not examples.constraints and current_deadline().left > _SECONDS_A_CELL * cells
        if may_try and has_weak_spot(examples, assorted):
            blended = super()._fit_rectifier(examples, folds, assorted)
            least = spurious_gain(examples.table, assorted.shape[1], len(folds))
            if self.rectifier_ is None or not least or _gain(examples, assorted, blended) > least:
                return blended
        return self._do_without_rectifier(examples, assorted)

    def _do_without_rectifier(self, examples: Examples, assorted: Floats) -> Floats:
        self.rectifier_, self.blend_ = None, 0.0
        self.labels_ = RankLabels(*np.empty((2, 0), np.int32))
        self.account_ = Account("", tally(examples, assorted, assorted), out_of_fold=True)
        return assorted

    def _verdict(self) -> str:
        if self.account_.rectifier:
            return super()._verdict()
        return "The model is its assorter alone: a rectifier needs a weak spot in it, and time."


def _gain(examples: Examples, before: Floats, after: Floats) -> float:
    """In total log loss."""
    old, new = (x[np.arange(len(x)), examples.y] + 1e-6 for x in (before, after))
    return float(examples.weights @ np.log(new / old) / examples.weights.mean())


def has_weak_spot(examples: Examples, assorted: Floats) -> bool:
    """Whether the second guess clearly beats the first for some value or range of a column.

    That is asked of all the rows there, and of the closest quarter of the calls.
    """
    if assorted.shape[1] < 2:
        return False
    order = rank_order(assorted)[:, :2]
    gains = examples.weights * ((examples.y[:, None] == order) @ [-1.0, 1.0])
    margins = np.take_along_axis(assorted, order, axis=1) @ [1.0, -1.0]
    close = gains * (margins <= np.quantile(margins, 0.25))
    first = replace(examples.target, name="first guess")
    table = examples.table.with_columns([first], order[:, 0])
    for column in range(len(table.schema)):
        codes = axis_of(table, column).codes(table)
        for each in (gains, close):
            errors = np.sqrt(np.bincount(codes, each**2))
            if (np.bincount(codes, each) > _STANDARD_ERRORS * errors).any():
                return True
    return False


_MAX_LINEAR_TARGETS = 100


class AutoClassifier(AutoModel, PreparingClassifier):
    """A pool of diverse learners ranks the classes, and a guarded rectifier may overrule it.

    The table's size and shape choose the members. Rows that they did not see calibrate and weigh
    them, and give the score to expect.

    Parameters
    ----------
    effort : "quick", "normal" or "best"
        "quick" tries a few cheap members. "best" tries more, for longer and on more folds.
    members : list, optional
        The candidates: classifiers of any library, names from the roster such as "boosting" and
        "network", and "default" for those that the table's shape would choose.
    time_limit : float, optional
        About how many seconds fitting may take. Members that would overrun it are cut short or left
        out, so the result then depends on the machine's speed.
    cv : int
        The folds on which members are judged.
    preparer : TablePreparer, optional
        Overrides what is done with identifiers, dates, rare values and free text.
    embed : bool, str or path, optional
        Also read text through a pretrained sentence model, as for `train`.
    class_weight : "balanced" or dict, optional
        A factor for the weight of each class's rows.
    monotone : dict, optional
        As for `train`. It needs two classes.
    positive : label, optional
        The class whose probability ``monotone`` is about. By default, the rarer.
    n_jobs : int, optional
        Threads. Their number changes no result.
    random_state : int, optional
        Seeds the folds and the members.

    Attributes
    ----------
    expected_accuracy_, expected_log_loss_ : float
        The scores out of fold.
    feature_importances_ : array of shape (columns,)
        Each column's share in the mean size of the effects. It is computed when first read.
    preparer_ : TablePreparer
    ensemble_ : AssorterRectifierClassifier
        Fitted on the prepared table, with the pool as its assorter.
    """

    _rules: ClassVar = AutoModel._rules | {
        "members": members_rule(options.CLASSIFIER, ClassTask.roster)
    }

    _upgrades: ClassVar = [
        Upgrade("roster", add={"effort": "normal", "members": None, "reduction_": None}),
        Upgrade("monotone", add={"monotone": None, "positive": None}),
    ]

    ensemble_: AssorterRectifierClassifier

    def __init__(
        self,
        *,
        effort: str = "normal",
        members: Any = None,
        time_limit: float | None = None,
        cv: int = 5,
        preparer: TablePreparer | None = None,
        embed: Embed = None,
        class_weight: ClassWeight = None,
        monotone: Monotone = None,
        positive: Any = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.members = members
        self.time_limit = time_limit
        self.cv = cv
        self.preparer = preparer
        self.embed = embed
        self.class_weight = class_weight
        self.monotone = monotone
        self.positive = positive
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _linear_targets(self, examples: Examples) -> Floats:
        commonest = np.argsort(-examples.class_totals, kind="stable")
        classes = commonest[: _MAX_LINEAR_TARGETS if examples.n_classes > 2 else 1]
        is_of = examples.y[:, None] == classes
        # The slopes that tell a few rows from the rest are those rows.
        smaller_side = np.minimum(is_of.sum(axis=0), (~is_of).sum(axis=0))
        return is_of[:, smaller_side >= FEWEST_ROWS].astype(np.float64)

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        (seed,) = spawn_seeds(self.random_state, 1)
        shared: dict[str, Any] = {"n_jobs": self.n_jobs, "random_state": seed}
        pool = Pool(effort=self.effort, members=self.members, **shared)
        with self._preparing(examples) as prepared:
            ensemble = ScreenedRectifier(pool, **shared)
            self.ensemble_, held_out = fit_with_held_out(ensemble, prepared, folds)
        self._expect(examples, held_out, folds.tested)
        return held_out

    def _expect(self, examples: Examples, held_out: Floats, tested: Mask) -> None:
        predictions = Predictions(examples.y, self._decide(held_out), held_out, examples.weights)
        predictions, examples = predictions.take(tested), examples.take(tested)
        self.expected_accuracy_ = accuracy(predictions)
        self.expected_log_loss_ = log_loss(predictions)
        self.majority_share_ = float(np.max(examples.class_totals) / examples.weights.sum())

    def _proba(self, table: Table) -> Floats:
        return self.ensemble_._outputs_encoded(self._for_members(table))

    def _describe(self) -> str:
        expected = (
            f"Expected accuracy: {self.expected_accuracy_:.1%}, with a log loss of "
            f"{self.expected_log_loss_:.3f}, out of fold. The commonest class alone gives "
            f"{self.majority_share_:.1%}."
        )
        ensemble = self.ensemble_
        verdict = "" if self.constraints_ else ensemble._verdict()
        parts = [expected, self._describe_preparation(), ensemble.assorter_.describe()]
        return "\n\n".join(part for part in [*parts, verdict] if part)
