"""AutoClassifier: the default model."""

from typing import Any, ClassVar

import numpy as np

from secondguess.core.class_weights import ClassWeight
from secondguess.core.crossfit import fit_with_held_out
from secondguess.core.folds import Folds
from secondguess.core.metrics import Predictions, accuracy, log_loss
from secondguess.core.prepared import PreparingClassifier
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import members_rule
from secondguess.ensembles.auto.classes import ClassTask
from secondguess.ensembles.auto.pool import Pool
from secondguess.ensembles.auto.screening import ScreenedRectifier
from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed, spawn_seeds
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.table import Table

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
    class_weight : "balanced" or dict, optional
        A factor for the weight of each class's rows.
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
        Upgrade("roster", add={"effort": "normal", "members": None, "reduction_": None})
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
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.effort = effort
        self.members = members
        self.time_limit = time_limit
        self.cv = cv
        self.preparer = preparer
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _linear_targets(self, examples: Examples) -> Floats:
        commonest = np.argsort(-examples.class_totals, kind="stable")
        classes = commonest[: _MAX_LINEAR_TARGETS if examples.n_classes > 2 else 1]
        return (examples.y[:, None] == classes).astype(np.float64)

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        (seed,) = spawn_seeds(self.random_state, 1)
        shared: dict[str, Any] = {"n_jobs": self.n_jobs, "random_state": seed}
        pool = Pool(effort=self.effort, members=self.members, **shared)
        with self._preparing(examples) as prepared:
            ensemble = ScreenedRectifier(pool, **shared)
            self.ensemble_, held_out = fit_with_held_out(ensemble, prepared, folds)

        predictions = Predictions(examples.y, self._decide(held_out), held_out, examples.weights)
        predictions, examples = predictions.take(folds.tested), examples.take(folds.tested)
        self.expected_accuracy_ = accuracy(predictions)
        self.expected_log_loss_ = log_loss(predictions)
        self.majority_share_ = float(np.max(examples.class_totals) / examples.weights.sum())
        return held_out

    def _proba(self, table: Table) -> Floats:
        return self.ensemble_._outputs_encoded(self.preparer_._transform(table))

    def _describe(self) -> str:
        expected = (
            f"Expected accuracy: {self.expected_accuracy_:.1%}, with a log loss of "
            f"{self.expected_log_loss_:.3f}, out of fold. The commonest class alone gives "
            f"{self.majority_share_:.1%}."
        )
        ensemble = self.ensemble_
        parts = [expected, self._describe_preparation(), ensemble.assorter_.describe()]
        return "\n\n".join(part for part in [*parts, ensemble._verdict()] if part)
