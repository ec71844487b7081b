"""What ``evaluate`` found of several models."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import pandas as pd

from secondguess.core.scoring.metrics import METRICS, Metric
from secondguess.core.scoring.objective import Objective
from secondguess.evaluation.scores.differences import PairedScores
from secondguess.report.document import Cell, Document, Grid, Picture
from secondguess.report.numbers import score_text
from secondguess.report.plots.bars import bars_picture
from secondguess.report.result import Result
from secondguess.report.scorecard import interval_text
from secondguess.runtime.errors import counted


class Entrant(NamedTuple):
    """It learned from about the ``trained_share`` of the rows. None means that it cannot say."""

    name: str
    version: str
    trained_share: float | None


@dataclass(frozen=True, eq=False, repr=False)
class PairedEvaluation(Result):
    """What ``evaluate`` found of several models, the first of which is the champion.

    ``to_frame`` has each model's ``score`` on each ``metric``, and its ``difference`` from the
    champion's, with the ``low`` and ``high`` ends of its 95% interval.

    Attributes
    ----------
    best : int or None
        The position of the model that is clearly better than each other. None if the rows cannot
        tell, or if that model learned from them.
    metric : str
        What decides that.
    n_rows : int
        How many rows were scored.
    """

    _entrants: list[Entrant]
    _scores: PairedScores
    _objective: Objective
    _metrics: list[Metric]
    n_rows: int
    _n_groups: int
    _has_periods: bool

    @property
    def metric(self) -> str:
        return self._metrics[0].name

    @property
    def best(self) -> int | None:
        return None if self._leader is None or self._obstacle else self._leader

    @cached_property
    def _leader(self) -> int | None:
        """Clearly ahead of every other. The same model given twice is one, at its first place."""
        places = self._scores.distinct
        for model in places if places[1:] else []:
            if all(self._beats(model, other) for other in places if other != model):
                return model
        return None

    def _beats(self, model: int, other: int) -> bool:
        return self._scores.verdict(self._metrics[0], model, other) > 0

    @cached_property
    def _obstacle(self) -> str | None:
        """Why the leader's lead does not count."""
        assert self._leader is not None
        model, objective = self._leader, self._objective
        if share := self._entrants[model].trained_share:
            return f"it learned from about {share:.0%} of these rows, which flatters it"
        if objective.level is None or self._metrics[0] != objective.lead:
            return None
        # Precision is easily bought with recall, and recall with precision.
        held = METRICS["precision" if objective.aim == "precision" else "recall"]
        is_short = objective.aim == "top" or self._scores.score(held, model) < objective.level
        others = (x for x in range(len(self._entrants)) if x != model)
        if is_short and any(self._scores.verdict(held, model, x) < 0 for x in others):
            return f"it pays for that in {held.title}, and the aim is {objective.aim_text}"
        return None

    def _document(self) -> Document:
        records = pd.DataFrame(
            {"position": at, "model": x.name, "version": x.version, "metric": metric.name}
            | {"score": self._scores.score(metric, at)}
            | {"difference": gap.score, "low": gap.low, "high": gap.high}
            for metric in self._metrics
            for at, x in enumerate(self._entrants)
            for gap in [self._scores.difference(metric, at, 0)]
        )
        best = None if self.best is None else self._entrants[self.best]
        facts = {"rows": self.n_rows, "metric": self.metric, "best": self.best}
        facts |= {"best model": best and best.name, "best version": best and best.version}
        return Document(
            self._finding(), [self._grid(), self._picture()], self._notes(), records, facts
        )

    def _finding(self) -> str:
        lead, names = self._metrics[0], [x.name for x in self._entrants]
        rows, challengers = counted(self.n_rows, "row"), range(1, len(names))
        if (leader := self._leader) is None:
            finding = f"These {rows} cannot tell which model is best, by {lead.title}."
            better = [x for x in challengers if self._beats(x, 0)]
            if better := [x for x in better if not self._entrants[x].trained_share]:
                ahead = " and ".join(names[x] for x in better)
                return f"{finding} But {ahead} {'are' if better[1:] else 'is'} ahead of {names[0]}."
            return f"{finding} Keep {names[0]}, or label more rows."
        if self._obstacle:
            leads = f"{names[leader]} leads by {lead.title}"
            return f"No model is shown to be best: {leads}, but {self._obstacle}."
        others = (x for x in range(len(names)) if x != leader)
        second = max(others, key=lambda x: lead.sign * self._scores.score(lead, x))
        other = 0 if leader else second
        ours, theirs = (score_text(lead, self._scores.score(lead, x)) for x in (leader, other))
        role = "challenger" if leader else "champion"
        return (
            f"The {role} {names[leader]} is best on {rows}: its {lead.title} is {ours}, "
            f"against {theirs} for {names[other]}."
        )

    def _grid(self) -> Grid:
        rows = []
        for metric in self._metrics:
            for at, entrant in enumerate(self._entrants):
                found = self._scores.difference(metric, at, 0)
                verdict = self._scores.verdict(metric, at, 0)
                cells = [Cell("" if at else metric.title), Cell(entrant.name)]
                cells.append(Cell(score_text(metric, self._scores.score(metric, at))))
                cells.append(Cell(score_text(metric, found.score) if at else "", verdict=verdict))
                rows.append([*cells, Cell(interval_text(metric, found) if at else "", "faint")])
        header = ["metric", "model", "score", "difference", "95% interval"]
        return Grid(header, rows, f"Against {self._entrants[0].name}", n_labels=2)

    def _picture(self) -> Picture:
        lead, (champion, *names) = self._metrics[0], [x.name for x in self._entrants]
        found = [self._scores.difference(lead, at + 1, 0) for at in range(len(names))]
        return bars_picture(
            f"Gain over {champion}",
            names,
            [lead.sign * x.score for x in found],
            f"gain in {lead.title}",
            [(lead.sign * x.low, lead.sign * x.high) for x in found],
            0.0,
            lead.is_share,
            "A model is clearly better if its 95% interval lies to the right of the line.",
        )

    def _notes(self) -> list[str]:
        entrants = self._entrants
        notes = [
            f"Warning: {x.name} learned from about {x.trained_share:.0%} of these rows. Compare "
            "the models on rows that none has seen."
            for x in entrants
            if x.trained_share
        ]
        if unknown := [x.name for x in entrants if x.trained_share is None]:
            notes.append(
                f"Nothing shows which rows {' and '.join(unknown)} learned from, so make sure "
                "that these are new."
            )
        allowed = [counted(self._n_groups, "group") + " of rows"] * bool(self._n_groups)
        allowed += ["changes over time"] * self._has_periods
        allowed += [f"{len(entrants) - 1} comparisons"] * (len(entrants) > 2)
        notes.append(
            f"+ is clearly better than {entrants[0].name}, and - clearly worse. Only "
            f"{self._metrics[0].title} decides, and --metric chooses another."
            + f" The intervals allow for {' and '.join(allowed)}."
            * bool(allowed)
        )
        return [*notes, f"Versions: {', '.join(f'{x.name} is {x.version}' for x in entrants)}."]
