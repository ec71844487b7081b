"""The assorter-rectifier ensemble as an estimator."""

from dataclasses import replace
from typing import Any, ClassVar, Literal

import numpy as np
from sklearn.frozen import FrozenEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.class_weights import ClassWeight
from secondguess.core.estimators.members import member_name, new_member, seeded
from secondguess.core.splitting.crossfit import (
    DEFAULT_FOLDS,
    CrossFittingClassifier,
    fit_with_held_out,
)
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.rectifier.account import Account, add_rules
from secondguess.ensembles.rectifier.guard import beats_guessing, best_blend, mix, tally
from secondguess.ensembles.rectifier.ranks import Append, append_columns, rank_order, relabel
from secondguess.learners.bayes.aode import AODEClassifier
from secondguess.learners.trees.c45 import C45Classifier
from secondguess.runtime import options
from secondguess.runtime.arrays import Floats
from secondguess.runtime.parallel import Seed
from secondguess.table.examples import Examples
from secondguess.table.table import Table

_RANKER = options.Rule(
    "a classifier with predict_proba or decision_function",
    lambda model: (
        options.CLASSIFIER.accepts(model)
        and (hasattr(model, "predict_proba") or hasattr(model, "decision_function"))
    ),
)
_TRAINABLE = options.Rule(
    "a classifier that is not frozen",
    lambda model: options.CLASSIFIER.accepts(model) and not isinstance(model, FrozenEstimator),
)


class AssorterRectifierClassifier(CrossFittingClassifier):
    """One classifier ranks the classes, and a second learns where in that ranking the truth lies.

    Nest it for a chain, in which each rectifier corrects all the stages before it. The method as
    first published is ``cv=None, blend=1, guard=False``, with ``append`` None or "class".

    Parameters
    ----------
    assorter : classifier, default AODE
        Ranks the classes; it needs probabilities or decision scores. Wrap a fitted model in
        scikit-learn's ``FrozenEstimator`` to correct it as it is, using rows that it has not seen.
    rectifier : classifier, default C4.5
        Learns the true class's rank.
    cv : int or None
        The folds from which ranks are taken. With None they come from the assorter's own training
        rows, where a strong assorter is never wrong.
    append : "probabilities", "class" or None
        What the rectifier sees of the assorter: its first guess, probabilities and margin; its
        first guess alone; or nothing.
    labels : "rank" or "refined"
        What the rectifier learns: the rank, or the rank with the class, as in {1, 2A, 2B}.
    blend : "auto" or float
        The rectifier's share of the probabilities, from 0 to 1. "auto" learns it out of fold.
    guard : bool
        Use the rectifier only if, out of fold, it fixes clearly more rows than it breaks, and
        the result is clearly better than always predicting the commonest class.
    class_weight : "balanced" or dict, optional
        A factor for the weight of each class's rows.
    n_jobs : int, optional
        Threads for the folds.
    random_state : int, optional
        Seeds the folds, and any member that has no seed.

    Attributes
    ----------
    assorter_, rectifier_ : classifier
        The fitted parts. ``rectifier_`` is None if the guard left the assorter alone.
    blend_ : float
        The rectifier's share of the probabilities.
    """

    _keeps_unseen_values = True
    _rules: ClassVar = {
        "assorter": _RANKER | options.NONE,
        "rectifier": _TRAINABLE | options.NONE,
        "cv": options.whole(2) | options.NONE,
        "append": options.one_of("probabilities", "class") | options.NONE,
        "labels": options.one_of("rank", "refined"),
        "blend": options.one_of("auto") | options.number(at_least=0, at_most=1),
        "guard": options.FLAG,
    }

    rectifier_: TableClassifier | None
    account_: Account

    def __init__(
        self,
        assorter: Any = None,
        rectifier: Any = None,
        *,
        cv: int | None = DEFAULT_FOLDS,
        append: Append = "probabilities",
        labels: Literal["rank", "refined"] = "rank",
        blend: Literal["auto"] | float = "auto",
        guard: bool = True,
        class_weight: ClassWeight = None,
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.assorter = assorter
        self.rectifier = rectifier
        self.cv = cv
        self.append = append
        self.labels = labels
        self.blend = blend
        self.guard = guard
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _accept(self, examples: Examples) -> Examples:
        """Declare a frozen assorter's classes too, as it may predict one that these rows lack."""
        first: Any = self
        while isinstance(first, AssorterRectifierClassifier):
            first = first.assorter
        if isinstance(first, FrozenEstimator) and hasattr(first, "classes_"):
            labels, target = np.asarray(first.classes_).tolist(), examples.target
            absent = [
                x for x, code in zip(labels, target.codes_of(labels), strict=True) if code < 0
            ]
            if len(absent) < len(labels):  # With none in common, the adapter shows both spellings.
                target = replace(target, values=(*target.values, *absent))
                examples = replace(examples, target=target)
        return super()._accept(examples)

    @property
    def _holds_out(self) -> bool:
        return self.cv is not None

    def _fit_folds(self, examples: Examples, folds: Folds) -> Floats:
        assorter = AODEClassifier() if self.assorter is None else self.assorter
        self.assorter_, assorted = self._fit_part(assorter, examples, folds, self.cv is not None)
        self.seen_classes_ = self.seen_classes_ | self.assorter_.seen_classes_
        if not folds.forward or self.cv is None or isinstance(assorter, FrozenEstimator):
            return self._fit_rectifier(examples, folds, assorted)
        # The earliest rows have no out-of-fold ranks to learn from.
        rows, corrected = folds.tested, assorted.copy()
        later = examples.take(rows)
        corrected[rows] = self._fit_rectifier(later, folds.second_stage(), assorted[rows])
        return corrected

    def _fit_rectifier(self, examples: Examples, folds: Folds, assorted: Floats) -> Floats:
        """Gives the final probabilities, which are the assorter's where no fold tests a row."""
        order = rank_order(assorted)
        table = append_columns(examples.table, assorted, examples.target, self.append)
        ranked, self.labels_ = relabel(examples.with_table(table), order, self.labels == "refined")
        model = C45Classifier() if self.rectifier is None else self.rectifier
        needs_evidence = self.cv is not None or self.guard or self.blend == "auto"
        rectifier, of_labels = self._fit_part(model, ranked, folds, needs_evidence)
        rectified = self.labels_.to_classes(of_labels, order)
        if needs_evidence:
            rectified[~folds.tested] = assorted[~folds.tested]

        share = best_blend(examples, assorted, rectified) if self.blend == "auto" else self.blend
        blended = mix(assorted, rectified, share)
        overall = tally(examples, assorted, blended)
        in_use = not self.guard or (overall.is_convincing and beats_guessing(examples, blended))
        self.rectifier_, self.blend_ = (rectifier, float(share)) if in_use else (None, 0.0)
        self.account_ = Account(member_name(model), overall, out_of_fold=self.cv is not None)
        if not in_use:
            return assorted
        self.account_ = add_rules(
            self.account_, rectifier, examples.with_table(table), assorted, blended
        )
        return blended

    def _fit_part(
        self, model: Any, examples: Examples, folds: Folds, out_of_fold: bool
    ) -> tuple[TableClassifier, Floats]:
        model = seeded(model, self.random_state)
        if out_of_fold and not isinstance(model, FrozenEstimator):
            return fit_with_held_out(model, examples, folds, self.n_jobs)
        member = new_member(model)._fit_encoded(examples)
        return member, member._outputs_encoded(examples.table)

    def _proba(self, table: Table) -> Floats:
        assorted = self.assorter_._outputs_encoded(table)
        if self.rectifier_ is None:
            return assorted
        of_labels = self.rectifier_._outputs_encoded(self._rectifier_table(table, assorted))
        return mix(assorted, self.labels_.to_classes(of_labels, rank_order(assorted)), self.blend_)

    def _rectifier_table(self, table: Table, assorted: Floats) -> Table:
        return append_columns(table, assorted, self.target_, self.append)

    def _describe(self) -> str:
        if isinstance(self.assorter_, AssorterRectifierClassifier):
            earlier, assorter = self.assorter_.describe() + "\n\nThen:\n", "the chain so far"
        else:
            earlier, assorter = "", member_name(self.assorter_)
        heading = f"Assorter: {assorter}. Rectifier: {self.account_.rectifier}."
        return f"{earlier}{heading}\n{self._verdict()}"

    def _verdict(self) -> str:
        return self.account_.describe(None if self.rectifier_ is None else self.blend_)
