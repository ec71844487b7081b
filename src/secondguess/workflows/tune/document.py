"""The report on a search."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import pandas as pd

from secondguess.evaluation.scores.intervals import Estimate
from secondguess.evaluation.scores.lift import TOP_TENTH
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Document, Grid, Listing, Part
from secondguess.report.notes import class_notes, objective_notes, problem_note, top_tenth_sentence
from secondguess.report.numbers import score_text, spread_text
from secondguess.report.scorecard import interval_text
from secondguess.report.splits import flag_cautions, periods_grid
from secondguess.runtime.errors import counted
from secondguess.workflows.tune.plots import tuning_picture

if TYPE_CHECKING:
    from secondguess.workflows.tune.result import Tuning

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
        "split_warnings": [warning.facts() for warning in search.problem.warnings],
    }
    finding = _finding(tuning)
    if (tenths := search.beside.get(TOP_TENTH)) is not None:
        found = pd.Series(tenths[:, records.index[0]]).mean()
        finding += top_tenth_sentence(found, search.problem, search.objective)
    finding += flag_cautions(search.problem.warnings)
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
