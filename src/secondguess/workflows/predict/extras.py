"""The columns that ``predict`` can add to a prediction: reasons, sets, bounds and abstentions."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.core.regressor import TableRegressor
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.uncertainty.conformal import (
    choose_cutoff,
    confidences,
    least_probabilities,
    prediction_sets,
)
from secondguess.evaluation.held_out import held_out_intervals, held_out_rows, share_option
from secondguess.io.datasets import Dataset, Input
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import OptionError, counted, listing, notice
from secondguess.runtime.options import NONE, whole
from secondguess.table.table import Table
from secondguess.workflows.explain.explainer import SAMPLES, Explainer
from secondguess.workflows.explain.reasons import ReasonOptions, Reasons, reason_topics


class Extra(ABC):
    """``tally`` holds all that it learns from the batches."""

    def __init__(self, *figures: str) -> None:
        self.tally: dict[str, float] = dict.fromkeys(figures, 0)

    @abstractmethod
    def columns(self, table: Table, outputs: Floats, predictions: Codes) -> dict[str, Any]:
        """For one batch."""

    def tell(self) -> None:  # noqa: B027
        """After the last batch."""


def make_extras(
    model: TableModel,
    reasons: int | None,
    coverage: Any,
    abstain: Any,
    reference: Input | None,
    samples: int | None,
    n_jobs: int | None,
    wording: ReasonOptions | None = None,
    about: int | None = None,
) -> list[Extra]:
    """From the options of ``predict``. Reasons speak for the output ``about``, if there is one."""
    (whole(1) | NONE).check("reasons", reasons)
    SAMPLES.check("samples", samples)
    coverage, abstain = share_option("coverage", coverage), share_option("abstain", abstain)
    if samples is not None and reasons is None:
        raise OptionError("--samples is for finding reasons. Add --reasons.")
    if wording and reasons is None:
        raise OptionError("--reason-groups and --not-reasons are about reasons. Add --reasons.")
    if reference is not None and not (reasons or coverage or abstain):
        raise OptionError("--reference is for --reasons, --coverage or --abstain. Add one of them.")
    given = None if reference is None else reference.read_like(model._signature, needs_target=False)
    extras: list[Extra] = []
    if coverage and isinstance(model, TableRegressor):
        extras.append(Bounds(model, given, coverage))
    if (coverage or abstain) and isinstance(model, TableClassifier):
        held_out = held_out_rows(model, given)
        extras += [Sets(model, held_out, coverage)] if coverage else []
        extras += [Abstentions(held_out, abstain)] if abstain else []
    if reasons:
        usual = None if given is None else model._encode(given.X)
        topics, explainer = reason_topics(model, wording), Explainer(model, usual, samples, n_jobs)
        extras.append(ReasonColumns(Reasons(explainer, topics, reasons, about)))
    return extras


class ReasonColumns(Extra):
    def __init__(self, reasons: Reasons) -> None:
        self._reasons = reasons
        super().__init__("error", "effects")

    def columns(self, table: Table, outputs: Floats, predictions: Codes) -> dict[str, Any]:
        columns, errors = self._reasons.of_rows(table, predictions)
        self.tally["error"] += errors.sum()
        self.tally["effects"] += int(np.count_nonzero(errors))
        return columns

    def tell(self) -> None:
        if n_effects := self.tally["effects"]:
            scale = self._reasons.explainer.prediction_scale
            notice(scale.method_note(self.tally["error"] / n_effects))


class Sets(Extra):
    def __init__(self, model: TableClassifier, held_out: Predictions, coverage: float) -> None:
        self._seen, self._least = model.seen_classes_, least_probabilities(held_out, coverage)
        self._names = np.array([str(label) for label in model.target_.values], object)
        super().__init__()
        if (always := self._seen & (self._least <= 0)).any():
            notice(
                f"Every set holds {listing(self._names[always])}: the held-out rows are too few, "
                f"or too often given no probability, to leave it out with {100 * coverage:g}% "
                "coverage."
            )

    def columns(self, table: Table, outputs: Floats, predictions: Codes) -> dict[str, Any]:
        is_in = prediction_sets(outputs, self._least, self._seen)
        likeliest_first = np.argsort(-outputs.round(6), axis=1, kind="stable")
        members = np.where(np.take_along_axis(is_in, likeliest_first, axis=1), likeliest_first, -1)
        distinct, places = np.unique(members, axis=0, return_inverse=True)
        texts = np.array([" | ".join(self._names[x[x >= 0]]) for x in distinct], object)
        return {"set": pd.array(texts[places.ravel()], "string"), "set size": is_in.sum(axis=1)}


class Bounds(Extra):
    def __init__(self, model: TableRegressor, reference: Dataset | None, coverage: float) -> None:
        self._model, self._coverage = model, coverage
        self._intervals = held_out_intervals(model, reference)
        super().__init__()

    def columns(self, table: Table, outputs: Floats, predictions: Codes) -> dict[str, Any]:
        low, high = self._model._bounds(self._intervals, table, outputs[:, 0], self._coverage).T
        return {"low": self._model._rounded(low), "high": self._model._rounded(high)}


class Abstentions(Extra):
    def __init__(self, held_out: Predictions, rate: float) -> None:
        self._cutoff, self._rate = choose_cutoff(held_out, rate), rate
        self._n_held_out = len(held_out.truth)
        super().__init__("rows", "passed")

    def columns(self, table: Table, outputs: Floats, predictions: Codes) -> dict[str, Any]:
        is_passed = confidences(outputs, predictions) < self._cutoff.confidence
        self.tally["rows"] += len(table)
        self.tally["passed"] += int(is_passed.sum())
        return {"abstain": is_passed}

    def tell(self) -> None:
        cutoff, held_out = self._cutoff, counted(self._n_held_out, "held-out row")
        if np.isinf(cutoff.confidence):
            notice(
                f"Warning: every row is marked to abstain. Of {held_out}, not even the surest show "
                f"an error rate within {100 * self._rate:g}%. Allow more, or train on more rows."
            )
        elif not cutoff.confidence:
            notice(f"No row is marked to abstain: only {cutoff.error:.1%} of {held_out} are wrong.")
        else:
            n_passed, n_rows = int(self.tally["passed"]), int(self.tally["rows"])
            notice(
                f"Marked {n_passed:,} of {counted(n_rows, 'row')} to abstain, for a "
                f"confidence under {cutoff.confidence:g}. Of {held_out}, that passes on "
                f"{cutoff.passed:.0%}, and {cutoff.error:.1%} of the rest are wrong."
            )
