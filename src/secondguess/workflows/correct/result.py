"""The result of correcting a model, and its report."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.regression_metrics import quantity_text, rmse
from secondguess.core.uncertainty.means import Mean
from secondguess.ensembles.correction.changes import mistake_costs
from secondguess.ensembles.correction.evidence import paired_gain
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Part, Picture
from secondguess.report.numbers import in_words, score_text
from secondguess.report.plots.bars import bars_picture
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import listing
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.workflows.correct.fitting import FittedCorrection
from secondguess.workflows.correct.rules import fixed_and_broken

# More labels add little if tripling them cut the loss by less than this share.
_LITTLE = 0.02
_METHODS = (
    "To recalibrate is to rescale the old model's predictions, to rectify is to learn from the "
    "columns where it is wrong, and to retrain is to start afresh."
)
_WHOLE_WAY = 0.9
_RULE_COLUMNS = ["from", "to", "rule", "rows", "changed", "fixed", "broken"]


class Correction(Result):
    """What ``correct`` did. ``to_frame`` has a row for each ``method`` and ``metric``.

    Its columns are the held-out ``score``, and the ``gain`` over the old model, with a 95%
    interval from ``low`` to ``high``. A positive gain is always an improvement.

    Attributes
    ----------
    model : classifier or regressor
        The corrected model. It predicts as the old one does unless ``is_corrected``.
    is_corrected : bool
    metric : str
        "cost" if there are costs; or else "log_loss", or "accuracy" for classes alone. With
        classes alone, a threshold counts as the costs that it implies. For a number, the loss's
        own: "rmse", "mae", "pinball_loss" or a deviance, such as "tweedie_deviance".
    gain : float
        The gain to expect from ``model`` in that metric, over the model that was given. Where
        the rows drift, it is that on the latest ones.
    interval : (float, float)
        The gain's 95% interval.
    n_held_out, changed, fixed, broken : int
        The held-out rows, and those whose prediction it changes, puts right and gets wrong.
        A number is fixed if it comes nearer the truth, and broken if it goes further.
    changed_share : float
        The share of new rows' predictions that should change. Unlike those counts, it is weighted.
    """

    def __init__(self, fitted: FittedCorrection, n_rows: int, path: str | None) -> None:
        self.model, self.is_corrected = fitted.model, fitted.is_corrected
        self._fitted, self._n_rows, self._path = fitted, n_rows, path
        self._evidence = evidence = fitted.evidence
        before = evidence.before
        after = evidence.after if self.is_corrected else before
        self.metric = next(iter(losses := self._losses(before)))
        gain = paired_gain(
            losses[self.metric] - self._losses(after)[self.metric], evidence.examples
        )
        self.gain, self.interval = gain.mean, gain.interval()
        changed = before.predicted != after.predicted
        self.n_held_out, self.changed = len(changed), int(changed.sum())
        fixed, broken = fixed_and_broken(before, after, self.model._is_numeric)
        self.fixed, self.broken = int(fixed.sum()), int(broken.sum())
        self.changed_share = float(np.average(changed, weights=evidence.examples.weights))

    @cached_property
    def _tripling(self) -> Mean | None:
        """It fits again, so it waits to be asked for."""
        with single_threaded_blas():
            return self._evidence.tripling()

    @property
    def _pooled_loss(self) -> float:
        after = self._evidence.after
        losses = self.model.link_.row_losses(after.probabilities, after.truth)
        return float(np.average(losses, weights=after.weights))

    @property
    def more_labels_help(self) -> bool | None:
        """Whether the loss was still falling as labels were added. None if it cannot tell."""
        if (gain := self._tripling) is None:
            return None
        if gain.interval()[1] <= _LITTLE * self._pooled_loss:
            return False
        return gain.exceeds(1) or None

    @property
    def rules(self) -> pd.DataFrame:
        """Where predictions change ``from`` one class ``to`` another: each ``rule``, with counts.

        For a number, ``from`` and ``to`` are the mean predictions of the rows that change.
        """
        classes = self.model.target_.values
        records = [
            (
                *(classes[int(x)] if classes else x for x in (rule.before, rule.after)),
                *(str(rule), rule.rows, rule.changed, rule.fixed, rule.broken),
            )
            for rule in self._fitted.rules
        ]
        return pd.DataFrame(records, columns=_RULE_COLUMNS)

    def to_frame(self) -> pd.DataFrame:
        """Each method's held-out scores, and its gains over the old model."""
        evidence, records = self._evidence, []
        methods = {"keep": evidence.before, **evidence.alternatives, "pooled": evidence.after}
        old, weights = self._losses(evidence.before), evidence.examples.weights
        for method, predictions in methods.items():
            for metric, losses in self._losses(predictions).items():
                gain = paired_gain(old[metric] - losses, evidence.examples)
                score = float(weights @ losses / weights.sum())
                score = 1 - score if metric == "accuracy" else score
                records.append((method, metric, score, gain.mean, *gain.interval()))
        return pd.DataFrame(records, columns=["method", "metric", "score", "gain", "low", "high"])

    def _losses(self, predictions: Predictions) -> dict[str, Floats]:
        """Each row's loss by each metric that applies, the leading one first."""
        model, objective, losses = self.model, self.model._objective, {}
        if model._is_numeric:
            return _numeric_losses(objective, predictions)
        if objective.has_costs or (objective.sets_predictions and model._has_classes_alone):
            costs = mistake_costs(objective, self._evidence.examples.n_classes)
            losses["cost"] = costs[predictions.truth, predictions.predicted]
        if not model._has_classes_alone:
            losses["log_loss"] = model.link_.row_losses(
                predictions.probabilities, predictions.truth
            )
        return losses | {"accuracy": (predictions.predicted != predictions.truth).astype(float)}

    def _title(self, metric: str) -> str:
        """A threshold implies costs, though the objective has none."""
        return "cost per row" if metric == "cost" else self.model._objective.metric(metric).title

    @property
    def _goes_by_totals(self) -> bool:
        """Most claims are 0, so a mean that rightly rises goes further from nearly every row."""
        return self.metric.endswith("deviance")

    def _document(self) -> Document:
        return correction_document(self).of_version(self.model.version_, self.model.parent_)


def _numeric_losses(objective: Objective, predictions: Predictions) -> dict[str, Floats]:
    errors, root = predictions.predicted - predictions.truth, rmse(predictions)
    # The root's tangent: these have the RMSE as their mean, and its standard error too.
    losses = {"rmse": root / 2 + errors**2 / (2 * root or 1), "mae": np.abs(errors)}
    lead = objective.lead.name
    return {lead: losses.get(lead, objective.row_costs(predictions))} | losses


_FACTS = ["metric", "gain", "changed", "fixed", "broken", "is_corrected", "more_labels_help"]


def correction_document(fix: Correction) -> Document:
    frame = fix.to_frame()
    evidence: list[Part] = [_methods(fix, frame)]
    if len(fix.rules):
        evidence.append(rules_grid(fix, _rules_title(fix)))
    evidence.append(_gains(fix, frame))
    facts = {name: getattr(fix, name) for name in _FACTS} | {
        "interval": list(fix.interval),
        "rows": fix._n_rows,
        "held_out": fix.n_held_out,
        "rules": json_records(fix.rules),
    }
    notes = [*_notes_on_gain(fix), *_notes_on_predictions(fix), _note_on_labels(fix)]
    notes += fix.model._describe_constraints()
    if fix._path is not None:
        notes.append(f"The model is in {fix._path}.")
    return Document(_finding(fix, frame), evidence, notes, frame, facts)


def _score(metric: str, score: float) -> str:
    return f"{score:.1%}" if metric == "accuracy" else gain_text(metric, score)


def gain_text(metric: str, gain: float) -> str:
    if metric == "accuracy":
        return f"{100 * gain:z.1f}"
    return f"{gain:z.3f}" if metric in ("cost", "log_loss") else quantity_text(gain)


def outcome_text(fix: Correction) -> str:
    before, after = fix._evidence.before, fix._evidence.after
    if fix._goes_by_totals and (actual := before.weights @ before.truth):
        old, new = (x.weights @ x.predicted / actual for x in (before, after))
        return f"takes the predicted total from {old:.0%} to {new:.0%} of the actual"
    if fix.model._is_numeric:
        return f"brings {fix.fixed:,} nearer the truth and takes {fix.broken:,} further from it"
    return f"fixes {fix.fixed:,} and breaks {fix.broken:,}"


def _finding(fix: Correction, frame: pd.DataFrame) -> str:
    if not fix.is_corrected:
        return (
            f"The model is kept as it is: on {fix._n_rows:,} rows, no correction is clearly better."
        )
    metric, scores = fix.metric, frame[frame["metric"] == fix.metric].set_index("method")["score"]
    gain, low, high = (gain_text(metric, x) for x in (fix.gain, *fix.interval))
    changes = f"About {fix.changed_share:.1%} of predictions change: on"
    if fix.model._is_numeric and fix.model.max_changes is None:
        changes = "Of"
    goes = f"expect {fix._title(metric)} to go"
    if fix.model._follows_drift:  # No figure can be promised of a world that keeps moving.
        goes = f"the rows drift, and on the latest, {fix._title(metric)} goes"
    return (
        f"Corrected: {goes} from {_score(metric, scores['keep'])} to "
        f"{_score(metric, scores['pooled'])}, a gain of {gain}{' points' * (metric == 'accuracy')} "
        f"({low} to {high}). {changes} {fix.n_held_out:,} held-out rows, it {outcome_text(fix)}."
    )


def _methods(fix: Correction, frame: pd.DataFrame) -> Grid:
    chosen, rows = "pooled" if fix.is_corrected else "keep", []
    for method, scores in frame.groupby("method", sort=False):
        lead = scores.iloc[0]
        gain, low, high = (gain_text(fix.metric, lead[name]) for name in ("gain", "low", "high"))
        texts = [str(method), *map(_score, scores["metric"], scores["score"])]
        texts += ["", ""] if method == "keep" else [gain, f"{low} to {high}"]
        rows.append([Cell(text, "strong" if method == chosen else "plain") for text in texts])
    titles = [fix._title(metric) for metric in frame["metric"].unique()]
    header = ["method", *titles, f"gain in {titles[0]}", "95% interval"]
    return Grid(header, rows, "On held-out rows")


def _gains(fix: Correction, frame: pd.DataFrame) -> Picture:
    lead = frame[(frame["metric"] == fix.metric) & (frame["method"] != "keep")]
    return bars_picture(
        "What each method gains",
        list(lead["method"]),
        lead["gain"],
        f"gain in {fix._title(fix.metric)}",
        lead[["low", "high"]].to_numpy(),
        reference=0,
        shares=fix.metric == "accuracy",
        caption="Over keeping the old model, on held-out rows. The lines are 95% intervals.",
    )


def rules_grid(fix: Correction, title: str, n_shown: int | None = None) -> Grid:
    model = fix.model
    counts = {"rows": "rows", "changed": "changed"}
    if not model._is_numeric:
        counts |= {"fixed": "fixed", "broken": "broken"}
    elif not fix._goes_by_totals:
        counts |= {"nearer": "fixed", "further": "broken"}
    rows = [
        [Cell(rule.change_text(model.target_)), Cell(str(rule))]
        + [Cell(f"{getattr(rule, name):,}") for name in counts.values()]
        for rule in fix._fitted.rules[:n_shown]
    ]
    change = "mean prediction" if model._is_numeric else "prediction"
    return Grid([change, "where", *counts], rows, title, n_labels=2)


def _rules_title(fix: Correction) -> str:
    if fix.model._is_numeric:
        return "Where it changes the predictions most"
    return f"Where it overrules: {fix.rules['changed'].sum():,} of its {fix.changed:,} changes"


def _notes_on_gain(fix: Correction) -> list[str]:
    if not fix.is_corrected:
        return []
    if not fix.model.members_:
        return ["The earlier correction no longer helps, so it is taken off."]
    notes = [fix.model._describe_pool(), _METHODS, *_notes_on_time(fix)]
    if (step := fix.model.steps_.max()) < _WHOLE_WAY:
        notes.append(f"The evidence is thin, so it goes only {step:.0%} of the way to that pool.")
    elif seldom := [
        label
        for label, step in zip(fix.model.target_.values, fix.model.steps_, strict=False)
        if step < 0.5 and fix.model.old.model.target_.codes_of([label])[0] >= 0
    ]:
        notes.append(
            f"The old model seldom predicts {listing(seldom)} in these rows, so where it does, "
            "that mostly stands."
        )
    if fix._fitted.is_renewed:
        notes.append(
            "It replaces the last correction, and is held against that on new rows alone."
            + " They are too few to settle which is better, so the one with more labels is used."
            * (fix.interval[0] <= 0)
        )
    elif fix.gain <= 0 and not fix.model._is_numeric:
        notes.append(
            "It is used because its probabilities are better. Its predictions are within chance of "
            "the old ones."
        )
    elif fix.interval[0] <= 0:
        notes.append("The interval includes zero, so that gain is not certain.")
    if fix.changed and not len(fix.rules):
        notes.append("The changes are scattered, and no short rule describes them.")
    if (share := fix.model.max_changes) is not None:
        notes.append(
            f"Only the changes that should save most are made, so that at most {100 * share:g}% "
            "of new rows' predictions change, with 95% confidence."
            + " These rows are too few to allow any."
            * (fix.model.least_saving_ == float("inf"))
        )
    return notes


def _notes_on_time(fix: Correction) -> list[str]:
    model, notes = fix.model, []
    if model.shifts_ is not None:
        level = "level of the target" if model._is_numeric else "base rate"
        notes.append(f"The {level} moves over time, so it follows that of the latest rows.")
    if np.isfinite(model.half_life_):
        notes.append(
            f"Recent rows predict later ones best, so a row counts half after "
            f"{model.half_life_:,.0f} more."
        )
    if model._follows_drift:
        notes.append("While the rows go on drifting, the gain may lie well outside its interval.")
    if fix._fitted.is_order_guessed:
        notes.append(
            "The rows drift from the first to the last, so they are taken to be in order of time. "
            "If they are not, give --time, or --no-time."
        )
    return notes


def _notes_on_predictions(fix: Correction) -> list[str]:
    model, objective, notes = fix.model, fix.model._objective, []
    label = None if objective.positive is None else model.target_.values[objective.positive]
    if fix.is_corrected or not model._has_classes_alone:
        if objective.threshold is not None:
            notes.append(f"It predicts {label!r} from a probability of {objective.threshold:g}.")
        elif objective.has_costs:
            notes.append("It predicts the class of least expected cost.")
    if fix.is_corrected and label is not None and (objective.sets_predictions or objective.is_rare):
        names = dict.fromkeys(["recall", "precision", objective.lead.name])
        steps = [
            f"{metric.title} goes from {score_text(metric, metric.compute(fix._evidence.before))} "
            f"to {score_text(metric, metric.compute(fix._evidence.after))}"
            for metric in (METRICS[name] for name in names if name in METRICS)
        ]
        notes.append(f"For {label!r}, {in_words(steps)}.")
    if fix.metric == "cost" and not objective.has_costs and objective.threshold is not None:
        notes.append(
            f"The costs are those that the threshold implies: {1 - objective.threshold:g} for a "
            f"miss, and {objective.threshold:g} for a false alarm."
        )
    if not model.own_predictions and not model._has_classes_alone:
        notes.append('"keep" is the old probabilities under the threshold or costs that you gave.')
    return notes


def _note_on_labels(fix: Correction) -> str:
    gain = fix._tripling
    if gain is None or fix.more_labels_help is None:
        return "These rows are too few to tell whether more labels would help."
    step = f"going from {fix._n_rows // 3:,} to {fix._n_rows:,} labels cut the"
    fall = gain.mean if fix.more_labels_help else max(gain.interval()[1], 0)
    loss, amount = "log loss", f"{fall:.3f}"
    if fix.model._is_numeric:
        loss = "squared error" if fix.metric == "rmse" else fix._title(fix.metric)
        amount = f"{fall / (fix._pooled_loss + fall or 1):.0%}"
    if fix.more_labels_help:
        return f"More labels should help: {step} {loss} by {amount}."
    return f"More labels would add little: {step} {loss} by at most {amount}."
