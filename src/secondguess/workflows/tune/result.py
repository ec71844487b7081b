"""The result of a search over a model's options, its report and its plot."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.members import new_member
from secondguess.core.estimators.profile import ProfileOption, as_held_out
from secondguess.core.model import TableModel
from secondguess.core.scoring.metrics import METRICS, Metric
from secondguess.core.scoring.objective import Objective
from secondguess.core.scoring.threshold_tuning import fit_for
from secondguess.core.splitting.crossfit import DEFAULT_FOLDS, cross_fit
from secondguess.core.splitting.folds import inner_folds
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.trials import Failure
from secondguess.evaluation.scores.intervals import Estimate, across_folds
from secondguess.evaluation.scores.scorecard import TOP_TENTH
from secondguess.evaluation.significance import fold_overlap
from secondguess.io.signature import Signature
from secondguess.model_text.names import MEMBER_OPTIONS, value_text
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Listing, Part, Picture
from secondguess.report.numbers import score_text, spread_text
from secondguess.report.plots.bars import scores_picture
from secondguess.report.result import Result
from secondguess.report.scorecard import interval_text
from secondguess.report.validation import (
    class_notes,
    flag_cautions,
    objective_notes,
    periods_grid,
    problem_note,
    top_tenth_sentence,
)
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted
from secondguess.workflows.tune.search_space import Setting

# A numeric option with more values than this is summarised in a few spans.
MAX_LEVELS = 8
N_SPANS = 4


@dataclass(frozen=True, eq=False)
class Search:
    """``scores`` has shape (folds, settings); ``untuned`` and ``nested`` hold a score a fold."""

    problem: Problem
    metric: Metric
    objective: Objective
    settings: list[Setting]
    scores: Floats
    untuned: Floats
    nested: Floats | None
    # The scores of metrics that are shown, but decide nothing.
    beside: dict[Metric, Floats]
    warnings: list[str]


def best_setting(scores: Floats, metric: Metric) -> int:
    """The position of the best mean over folds, and the first on ties."""
    return int(metric.merit(pd.DataFrame(scores).mean()).round(12).fillna(-np.inf).argmax())


class Tuning(Result):
    """What ``tune`` found. Print it, or take its figures as frames.

    Attributes
    ----------
    best : str
        The winner, as model text.
    best_options : dict
        The winner's setting.
    best_model : classifier or regressor
        The winner, fitted on all rows when it is first asked for. Another library's model
        comes wrapped, so that it takes the table as it did in the search; for a plain one, use
        ``set_params(**best_options)``.
    best_score : float
        The winner's mean over the folds. It flatters, as the best of many scores does.
    nested_score : float or None
        What to expect on new rows: the score of the search itself, on rows that it never saw.
    nested_interval : (float, float) or None
        The ends of its 95% interval.
    periods : DataFrame or None
        With ``time``, each period's ``start``, ``end`` and ``rows``, and its ``best``, ``untuned``
        and any ``nested`` score.
    untuned_score : float
        The score of the model as it was given.
    failures : list
        The ``model`` and ``message`` of each setting that could not be scored.
    """

    def __init__(
        self,
        search: Search,
        winner: Any,
        text: str,
        failures: list[Failure],
        signature: Signature,
        profile: ProfileOption,
    ) -> None:
        self._profile = profile
        self._search, self._winner, self._signature = search, winner, signature
        position = best_setting(search.scores, search.metric)
        self.best, self.failures = text, failures
        self.best_options = search.settings[position]
        self.best_score = _mean(search.scores[:, position])
        self.nested_score = None if search.nested is None else _mean(search.nested)
        self.untuned_score = _mean(search.untuned)

    @property
    def nested_interval(self) -> tuple[float, float] | None:
        search, problem = self._search, self._search.problem
        if search.nested is None:
            return None
        # In time, new rows are one more period, which varies as these do.
        overlap = fold_overlap(problem.folds) if problem.examples.times is None else 1
        tested = np.unique(np.concatenate([fold.test for fold in problem.folds]))
        n_rows = int(np.count_nonzero(problem.tested.weights[tested]))
        found = across_folds(search.metric, search.nested, overlap, n_rows)
        return found.low, found.high

    @property
    def periods(self) -> pd.DataFrame | None:
        search = self._search
        if (periods := search.problem.periods()) is None:
            return None
        best = search.scores[:, best_setting(search.scores, search.metric)]
        periods = periods.assign(best=best, untuned=search.untuned)
        return periods if search.nested is None else periods.assign(nested=search.nested)

    @cached_property
    def best_model(self) -> TableModel:
        examples = self._search.problem.examples
        learnable = new_member(self._winner)._learnable(examples)
        model = fit_for(self._search.objective, self._winner, learnable, must_predict=True)
        # Held-out predictions let it be monitored, and abstain, as a model from train can.
        folds = inner_folds(examples, DEFAULT_FOLDS, 0)
        held_out = cross_fit(self._winner, learnable, folds)
        model._remember_rows(examples, as_held_out(held_out, folds.tested))
        model._keep_of_rows(self._profile)
        return model._remember_signature(self._signature, self._search.problem.keys)

    def to_frame(self) -> pd.DataFrame:
        """A row a setting, best first: its options, and the metric's mean and ``_sd`` over folds.

        A value that is not a number is written as model text. Where the objective chose another
        metric than accuracy, the columns of accuracy come before its own.
        """
        frame = self._ranked()
        if (accuracies := self._search.beside.get(METRICS["accuracy"])) is not None:
            scores, place = pd.DataFrame(accuracies), len(frame.columns) - 2
            frame.insert(place, "accuracy_sd", scores.std())
            frame.insert(place, "accuracy", scores.mean())
        return frame

    def _ranked(self) -> pd.DataFrame:
        metric, scores = self._search.metric, pd.DataFrame(self._search.scores)
        frame = pd.DataFrame(
            [{path: _plain(path, v) for path, v in s.items()} for s in self._search.settings],
            dtype=object,
        )
        frame[metric.name], frame[f"{metric.name}_sd"] = scores.mean(), scores.std()
        order = (-metric.merit(scores.mean())).round(12).sort_values(kind="stable").index
        return frame.loc[order]

    def effects(self) -> pd.DataFrame:
        """How each option moves the score.

        A row for each ``option`` and ``value``, with how many ``settings`` had it, and their
        ``mean`` and ``best`` scores.
        """
        frame, metric = self._ranked().sort_index(), self._search.metric
        best = "max" if metric.sign > 0 else "min"
        parts = {
            option: frame[metric.name]
            .groupby(_levels(frame[option].dropna()), observed=True)
            .agg(settings="size", mean="mean", best=best)
            for option in frame.columns[:-2]
        }
        return pd.concat(parts, names=["option", "value"]).reset_index()

    def _document(self) -> Document:
        return tuning_document(self)


def _mean(scores: Floats) -> float:
    """Over the folds that define the metric."""
    return float(pd.Series(scores).mean())


def _plain(path: str, value: Any) -> Any:
    if isinstance(value, Real) and not isinstance(value, bool):
        return value
    return value_text(value, path.split("__")[-1] in MEMBER_OPTIONS)


def _levels(values: pd.Series) -> pd.Series:
    """Each value as text, in an ordered categorical. Many numbers are gathered into spans."""
    texts = values.map(str)
    if not any(isinstance(value, str) for value in values):
        values = values.sort_values()
        texts = values.map(str)
        if values.nunique() > MAX_LEVELS:
            spans = texts.groupby(
                pd.qcut(values.astype(float).rank(method="dense"), N_SPANS).cat.codes
            )
            texts = spans.transform("first") + " to " + spans.transform("last")
    return texts.astype(pd.CategoricalDtype(texts.unique(), ordered=True))


SHOWN_SETTINGS = 10


def tuning_document(tuning: Tuning) -> Document:
    search, records = tuning._search, tuning._ranked()
    evidence: list[Part] = [
        Listing(tuning.best, "The winner"),
        _settings(tuning, records),
        *_periods(tuning),
        tuning_picture(tuning),
    ]
    effects = tuning.effects()
    # Otherwise it would only repeat the settings.
    if effects["option"].nunique() > 1 or len(records) > SHOWN_SETTINGS:
        evidence.append(_effects(tuning, effects))
    notes = [
        problem_note(search.problem, search.objective, search.metric),
        *class_notes([search.metric], search.problem, search.objective.positive),
        *objective_notes(search.objective, search.problem),
        *search.warnings,
        "The best of many scores flatters. "
        + (
            "The nested estimate, which was left out, would allow for that."
            if tuning.nested_score is None
            else "The nested estimate repeats the whole search inside each fold's training rows, "
            "and scores its choice on rows that it never saw."
        ),
        *map(str, tuning.failures),
    ]
    scores = {
        name: getattr(tuning, name) for name in ("best_score", "nested_score", "untuned_score")
    }
    facts: dict[str, Any] = {"best": tuning.best, "metric": search.metric.name, **scores}
    facts |= {"failures": [failure._asdict() for failure in tuning.failures]}
    ends, periods = tuning.nested_interval, tuning.periods
    facts |= {
        "nested_interval": None if ends is None or math.isnan(ends[0]) else list(ends),
        "periods": [] if periods is None else json_records(periods),
        "split_warnings": [warning.facts() for warning in search.problem.findings.warnings],
    }
    finding = _finding(tuning)
    if (tenths := search.beside.get(TOP_TENTH)) is not None:
        found = pd.Series(tenths[:, records.index[0]]).mean()
        finding += top_tenth_sentence(found, search.problem, search.objective)
    finding += flag_cautions(search.problem.findings)
    return Document(finding, evidence, notes, tuning.to_frame(), facts)


def _finding(tuning: Tuning) -> str:
    metric = tuning._search.metric
    found = (
        f"The best {metric.title} of {counted(len(tuning._search.settings), 'setting')} is "
        f"{score_text(metric, tuning.best_score)}, "
        f"against {score_text(metric, tuning.untuned_score)} untuned."
    )
    if tuning.nested_score is None or tuning.nested_interval is None:
        return found
    interval = interval_text(metric, Estimate(tuning.nested_score, *tuning.nested_interval))
    basis = f"nested, {interval}" if interval else "nested"
    return f"{found} On new rows, expect {score_text(metric, tuning.nested_score)} ({basis})."


def _periods(tuning: Tuning) -> list[Part]:
    if (periods := tuning.periods) is None:
        return []
    metric, clock = tuning._search.metric, tuning._search.problem.keys.clock
    scores = periods.drop(columns=["start", "end", "rows"])
    figures = {name: [score_text(metric, score) for score in scores[name]] for name in scores}
    return [periods_grid(periods, clock, figures, f"The {metric.title}")]


def _settings(tuning: Tuning, records: pd.DataFrame) -> Grid:
    metric = tuning._search.metric
    rows = [
        [
            *(Cell("" if pd.isna(value) else str(value)) for value in values),
            Cell(score_text(metric, score), "plain" if place else "strong"),
            Cell(spread_text(metric, spread), "faint"),
        ]
        for place, (*values, score, spread) in enumerate(records[:SHOWN_SETTINGS].to_numpy())
    ]
    options = list(records.columns[:-2])
    title = "Settings" if len(rows) == len(records) else f"The best {len(rows)} settings"
    return Grid([*options, metric.title, "sd"], rows, title, n_labels=len(options))


def _effects(tuning: Tuning, effects: pd.DataFrame) -> Grid:
    metric = tuning._search.metric
    labels = effects["option"].mask(effects["option"].duplicated(), "")
    rows = [
        [
            *map(Cell, (label, value, str(count))),
            *(Cell(score_text(metric, score)) for score in scores),
        ]
        for label, (_, value, count, *scores) in zip(labels, effects.to_numpy(), strict=True)
    ]
    return Grid(list(effects.columns), rows, f"How each option moves the {metric.title}", 2)


MOST_SETTINGS = 10


def tuning_picture(tuning: Tuning) -> Picture:
    search, best = tuning._search, tuning.to_frame().iloc[:MOST_SETTINGS, :-2]
    names = [
        ", ".join(f"{path.split('__')[-1]}={value}" for path, value in setting.dropna().items())
        for _, setting in best.iterrows()
    ]
    scores = search.scores[:, best.index]
    title = f"The {'best ' * (len(best) < len(search.settings))}settings, fold by fold"
    return scores_picture(
        title, names, scores, search.metric, ("the untuned model", tuning.untuned_score)
    )
