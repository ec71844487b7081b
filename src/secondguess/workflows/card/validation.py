"""The chapters of a model card that rest on held-out rows, and their record in a model file."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.estimators.validation_record import (
    RecordedChapter,
    RecordedTable,
    ValidationRecord,
)
from secondguess.core.scoring.metrics import METRICS, calibration_bins
from secondguess.core.scoring.objective import loss_of
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.evaluation.scores.totals import tenth_of
from secondguess.report.document import Cell, Chapter, Grid, Part
from secondguess.report.numbers import amount_text, share_text
from secondguess.report.plots.curves import calibration_picture, roc_picture
from secondguess.report.scorecard import (
    estimate_text,
    ranking_pictures,
    ranking_tables,
    regression_pictures,
)
from secondguess.report.totals import amount_name, lorenz_picture, tenths_parts, tenths_picture
from secondguess.workflows.evaluate.result import (
    Evaluation,
    subgroup_finding,
    subgroup_grids,
    subgroup_notes,
)

SCORES, CALIBRATION, SUBGROUPS = "The data, and how it was validated", "Calibration", "By group"
_GIVEN = "on the rows that were given"


@dataclass(frozen=True, eq=False)
class Validation:
    """``limits`` are what the scores do not show, or warn of."""

    finding: str
    scores: Chapter
    calibration: Chapter
    subgroups: Chapter
    limits: list[str]
    tenths: pd.DataFrame | None = None

    @classmethod
    def of(
        cls,
        scored: Evaluation,
        finding: str,
        method: list[str],
        grids: list[Part],
        limits: list[str],
    ) -> "Validation":
        """``method`` says how the rows were held out, and ``grids`` have their scores."""
        card = scored._scorecard
        scores = Chapter(SCORES, method, [*grids, *ranking_tables(card), *_score_pictures(card)])
        words = [subgroup_finding(scored).strip(), *subgroup_notes(scored)]
        subgroups = Chapter(SUBGROUPS, list(filter(None, words)), subgroup_grids(scored))
        limits = [*limits, *card.warnings]
        return cls(finding, scores, _calibration(card), subgroups, limits, card.totals_by_tenth)

    @classmethod
    def of_given_rows(cls, scored: Evaluation) -> "Validation":
        """Of labelled rows that came after training, as ``evaluate`` reports them."""
        document, about_groups = scored._document(), subgroup_notes(scored)
        method = [note for note in document.notes if note not in about_groups]
        limits = [note for note in method if note.startswith("Warning")]
        found = cls.of(scored, document.finding, method, [document.evidence[0]], limits)
        scores = replace(found.scores, paragraphs=[document.finding, " ".join(method)])
        return replace(
            found,
            scores=replace(scores, title=f"Scores {_GIVEN}"),
            calibration=replace(found.calibration, title=f"{CALIBRATION} {_GIVEN}"),
            subgroups=replace(found.subgroups, title=f"{SUBGROUPS}, {_GIVEN}"),
        )

    def record(self) -> ValidationRecord:
        """Without the pictures, which need every row."""
        scores, calibration, by = map(_recorded, (self.scores, self.calibration, self.subgroups))
        columns = {} if self.tenths is None else dict(self.tenths.items())
        tenths = {str(name): column.to_numpy(float) for name, column in columns.items()}
        return ValidationRecord(self.finding, scores, calibration, by, tuple(self.limits), tenths)

    @classmethod
    def from_record(cls, record: ValidationRecord) -> "Validation":
        calibration = _restored(CALIBRATION, record.calibration)
        if record.tenths:
            picture = tenths_picture(pd.DataFrame(record.tenths))
            calibration = replace(calibration, parts=[*calibration.parts, picture])
        scores, subgroups = _restored(SCORES, record.scores), _restored(SUBGROUPS, record.subgroups)
        return cls(record.finding, scores, calibration, subgroups, list(record.limits))


def _recorded(chapter: Chapter) -> RecordedChapter:
    def table(grid: Grid) -> RecordedTable:
        rows = tuple(tuple((str(x.text), x.emphasis) for x in row) for row in grid.rows)
        return RecordedTable(grid.title, tuple(map(str, grid.header)), rows, grid.n_labels)

    grids = (part for part in chapter.parts if isinstance(part, Grid))
    return RecordedChapter(tuple(chapter.paragraphs), tuple(map(table, grids)))


def _restored(title: str, chapter: RecordedChapter) -> Chapter:
    def grid(table: RecordedTable) -> Grid:
        cells: Any = table.rows
        rows = [[Cell(*cell) for cell in row] for row in cells]
        return Grid(list(table.header), rows, table.title, table.n_labels)

    return Chapter(title, list(chapter.paragraphs), list(map(grid, chapter.tables)))


def _score_pictures(card: Scorecard) -> list[Part]:
    if card.is_numeric:
        lorenz = [lorenz_picture(card.rows, card.target.name)] * card.has_totals
        # With most targets at 0, a scatter of single rows shows nothing.
        is_sparse = card.has_totals and np.mean(card.rows.truth == 0) > 0.5
        return [*lorenz, *regression_pictures(card.rows, card.target.name) * (not is_sparse)]
    if not card.has_probabilities or np.count_nonzero(card.class_totals) < 2:
        return []
    return [roc_picture(card.ranked, card.target.values), *ranking_pictures(card)]


def _calibration(card: Scorecard) -> Chapter:
    if (tenths := card.totals_by_tenth) is not None:
        return Chapter(CALIBRATION, _of_totals(card, tenths), tenths_parts(card, is_brief=True))
    if card.is_numeric:
        words = "The rows are in tenths by their prediction, and the last two columns should agree."
        return Chapter(CALIBRATION, [words], [_tenths_of_numbers(card)])
    if not card.has_probabilities:
        return Chapter(CALIBRATION, ["The model gives no probabilities."], [])
    error = METRICS["calibration_error"]
    words = (
        "The probability that the model gives its likeliest class is off by "
        f"{estimate_text(error, card.estimates[error])} on average."
    )
    picture = calibration_picture(card.rows, card.target.values)
    return Chapter(CALIBRATION, [words], [_confidence_grid(card), picture])


def _of_totals(card: Scorecard, tenths: pd.DataFrame) -> list[str]:
    (whole,) = card.totals().itertuples()
    n_off = int(((tenths["low"] > 1) | (tenths["high"] < 1)).sum())
    span = f" ({share_text(whole.low)} to {share_text(whole.high)})" * (not np.isnan(whole.high))
    return [
        f"The actual total of {amount_name(card)} is {share_text(whole.ratio)} of the expected"
        f"{span}. The two differ beyond their 95% interval in {n_off or 'none'} of the "
        f"{len(tenths)} bands below. Chance alone does that to one band in twenty."
    ]


def _tenths_of_numbers(card: Scorecard) -> Grid:
    rows, level = card.rows, loss_of(card.objective).quantile
    tenths, lines = tenth_of(rows), []
    for tenth in np.unique(tenths):
        part = rows.take(tenths == tenth)
        predicted, actual, covered = (
            float(np.average(x, weights=part.weights))
            for x in (part.predicted, part.truth, part.truth <= part.predicted)
        )
        texts = [str(tenth + 1), f"{len(part.truth):,}", quantity_text(predicted)]
        texts += [quantity_text(actual)] if level is None else map(share_text, (level, covered))
        lines.append(list(map(Cell, texts)))
    header = ["mean actual"] if level is None else ["meant to cover", "covered"]
    return Grid(["tenth", "rows", "mean prediction", *header], lines, "From the highest tenth")


def _confidence_grid(card: Scorecard) -> Grid:
    lines = [
        [Cell(share_text(said / size)), Cell(share_text(right / size)), Cell(amount_text(size))]
        for size, said, right in calibration_bins(card.rows).T[::-1]
        if size
    ]
    return Grid(["mean probability", "right", "rows"], lines, "From the surest rows")
