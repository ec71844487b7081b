"""The result of an audit, for classes or for a number."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.model import TableModel
from secondguess.evaluation.segments.errors import rate_interval
from secondguess.evaluation.segments.features import Feature
from secondguess.external.fitted import version_of
from secondguess.io.outputs import FilePath
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Mask
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import whole
from secondguess.workflows.audit.audited import ERRORS, FALSE_ALARMS, MISSES
from secondguess.workflows.audit.biases import measure_of
from secondguess.workflows.audit.confirming import Segment, Segments
from secondguess.workflows.audit.correcting import Corrector
from secondguess.workflows.audit.document import class_document
from secondguess.workflows.audit.label_noise import SuspectLabels
from secondguess.workflows.audit.number_document import number_document
from secondguess.workflows.audit.saved import (
    Baseline,
    MeanBaseline,
    count_baseline,
    segment_record,
    write_segments,
)

_COLUMNS = [
    *("segment", "rows", "errors", "error_rate", "held_out_error_rate", "low", "high", "p"),
    *("usually_right", "usually_right_share", "mistaken_class", "mistaken_for", "kind", "mistake"),
    *("expected_errors", "misses", "expected_misses", "false_alarms", "expected_false_alarms"),
    "cost",
]
_NUMBER_COLUMNS = [
    *("segment", "kind", "mistake", "rows", "mean_predicted", "mean_true", "bias", "mae"),
    *("measure", "held_out", "low", "high", "p"),
]


@dataclass(frozen=True, eq=False)
class Findings:
    segments: Segments
    features: list[Feature]
    suspects: SuspectLabels
    remeasured: pd.DataFrame
    warning: str | None


class Audit(Result):
    """What ``audit`` found. Print it, or take its figures as frames.

    Rows are named by the index of ``X`` if it is a pandas frame, and otherwise by position.

    Attributes
    ----------
    error_rate : float
        Over all the rows. NaN for a numeric target.
    mae, bias : float
        For a numeric target: the mean size of the errors, and the mean of prediction minus truth.
    segments : DataFrame
        The confirmed segments: blind spots first, and the most harmful first. Each has its
        conditions as ``segment``; its ``kind``, which is "blind spot", "hard" or "error-prone";
        its ``rows``, ``errors`` and ``error_rate``; and the ``held_out_error_rate`` on the rows
        that had no part in finding it. The manual lists the other columns.
    remeasured : DataFrame
        Each of the earlier ``segments`` on these rows: its ``status``, and the share of its rows
        with its kind of ``mistake``, as ``earlier_rate``, ``rate`` and ``expected_rate``.
    mislabelled : DataFrame
        The rows whose label is probably wrong, the likeliest first: ``row``, any identifier,
        ``label``, the ``suggested`` class, and that class's ``probability``.
    mislabelled_false_alarms : float
        How many of those labels are expected to be right after all.

    For a numeric target, no label is listed, and the frames have means in place of rates.
    """

    _audited: Any

    def __init__(
        self,
        corrector: Corrector,
        findings: Findings,
        index: pd.Index | None,
        identifier: pd.Series | None,
    ) -> None:
        self._corrector, self._findings = corrector, findings
        self._audited = corrector.audited
        rows = self._audited.rows
        self._index = pd.Index(rows) if index is None else index[rows]
        mean = self._audited.mean
        self.error_rate, columns = mean(self._audited.wrong), _COLUMNS
        if self._audited.examples.is_numeric:
            errors, columns = self._audited.predicted - self._audited.examples.y, _NUMBER_COLUMNS
            self.error_rate = np.nan
            self.bias, self.mae = mean(errors), mean(np.abs(errors))
        described = map(self._described, findings.segments.confirmed)
        columns = columns + ["weight"] * self._audited.is_weighted
        self.segments = pd.DataFrame(list(described), columns=columns)
        self.remeasured = findings.remeasured
        self.mislabelled = self._suspects(identifier)
        self.mislabelled_false_alarms = findings.suspects.false_alarms

    @property
    def corrected_model(self) -> TableModel:
        """What ``correct`` makes of the model. It is fitted on first use, as by a report.

        Unless ``save`` was given, that is at the effort "quick", from at most 20,000 rows. For
        predictions made elsewhere, it takes their columns along with the table's. Rows that seem
        picked for the model's mistakes are refused.
        """
        return self._corrector.model

    @property
    def fixed(self) -> int:
        """How many rows the corrected model puts right, out of fold."""
        return fix.fixed if (fix := self._corrector.correction) else 0

    @property
    def broken(self) -> int:
        """How many right predictions the corrected model gets wrong, out of fold."""
        return fix.broken if (fix := self._corrector.correction) else 0

    def to_frame(self) -> pd.DataFrame:
        """The same as ``segments``."""
        return self.segments.copy()

    def rows_in(self, segment: int) -> pd.Index:
        """The rows of the segment at this position in ``segments``."""
        confirmed = self._findings.segments.confirmed
        whole(0).check("segment", segment)
        if segment >= len(confirmed):
            raise OptionError(
                f"The audit has {counted(len(confirmed), 'segment')}, numbered from 0, "
                f"so there is none at {segment}."
            )
        return self._index[confirmed[segment].inside]

    def save_segments(self, path: FilePath) -> None:
        """Write the segments as JSON, for a later audit to measure again."""
        write_segments(self._segment_records(), path)

    def _segment_records(self) -> list[dict[str, Any]]:
        found, features = self._findings.segments, self._findings.features
        return [
            segment_record(x, features, self._audited, self._baseline(x)) for x in found.confirmed
        ]

    def _baseline(self, segment: Segment) -> Baseline | MeanBaseline:
        held_out = self._findings.segments.held_out
        if not self._audited.examples.is_numeric:
            return count_baseline(segment, self._audited, held_out)
        measure, tested = measure_of(self._audited, segment.mistake), segment.inside & held_out
        mean, error, _ = measure.of(self._audited, tested)
        return MeanBaseline(int(tested.sum()), measure.name, mean, error, measure.ideal)

    def _described(self, segment: Segment) -> dict[str, Any]:
        audited, inside = self._audited, segment.inside
        names = {"segment": segment.text, "kind": segment.kind, "mistake": segment.mistake}
        if audited.examples.is_numeric:
            return self._means(inside, segment.mistake) | names | {"p": segment.p_value}
        y, classes = audited.examples.y[inside], audited.examples.target.values
        weights, wrong = audited.weights[inside], audited.wrong[inside]
        counts, pairs = np.bincount(y, weights), np.column_stack([y, audited.predicted[inside]])
        pairs, pair_of = np.unique(pairs[wrong], axis=0, return_inverse=True)
        times = np.bincount(pair_of.ravel(), weights[wrong])
        return self._figures(inside) | {
            **names,
            "p": segment.p_value,
            "usually_right": classes[counts.argmax()],
            "usually_right_share": counts.max() / counts.sum(),
            "mistaken_class": classes[pairs[times.argmax(), 0]],
            "mistaken_for": classes[pairs[times.argmax(), 1]],
        }

    def _figures(self, inside: Mask) -> dict[str, Any]:
        audited, tested = self._audited, inside & self._findings.segments.held_out
        wrong, weights = audited.mistakes[ERRORS].observed, audited.weights
        figures: dict[str, Any] = {
            "rows": int(inside.sum()),
            "weight": weights[inside].sum(),
            "error_rate": audited.mean(wrong, inside),
            "held_out_error_rate": audited.mean(wrong, tested),
            "cost": (weights * audited.row_costs)[inside].sum(),
        }
        figures["cost"] = figures["cost"] if audited.objective.has_costs else np.nan
        ends = rate_interval(wrong[tested], weights[tested], audited.groups_of(tested))
        figures["low"], figures["high"] = ends
        for name in {ERRORS, MISSES, FALSE_ALARMS}.intersection(audited.mistakes):
            _, made, expected = audited.mistakes[name].tally(inside)
            key = name.replace(" ", "_")
            figures[key] = made if audited.is_weighted else int(made)
            figures[f"expected_{key}"] = expected if audited.has_probabilities else np.nan
        return figures

    def _means(self, inside: Mask, mistake: str) -> dict[str, Any]:
        audited, tested = self._audited, inside & self._findings.segments.held_out
        measure = measure_of(audited, mistake)
        low, high = measure.interval(audited, tested)
        return {
            "rows": int(inside.sum()),
            "weight": audited.weights[inside].sum(),
            "mean_predicted": audited.mean(audited.predicted, inside),
            "mean_true": audited.mean(audited.examples.y, inside),
            "bias": audited.mean(audited.errors, inside),
            "mae": audited.mean(np.abs(audited.errors), inside),
            "measure": measure.name,
            "held_out": measure.of(audited, tested).mean,
            "low": low,
            "high": high,
        }

    def _suspects(self, identifier: pd.Series | None) -> pd.DataFrame:
        suspects, examples = self._findings.suspects, self._audited.examples
        classes = np.fromiter(examples.target.values, dtype=object)
        frame = pd.DataFrame(
            {
                "row": self._index[suspects.rows].to_flat_index(),
                "label": classes[examples.y[suspects.rows].astype(np.intp)],
                "suggested": classes[suspects.suggested],
                "probability": suspects.probabilities,
            }
        )
        if identifier is not None and str(identifier.name) not in frame:
            rows = self._audited.rows[suspects.rows]
            frame.insert(1, str(identifier.name), identifier.convert_dtypes().array[rows])
        return frame.infer_objects()

    def _document(self) -> Document:
        write = number_document if self._audited.examples.is_numeric else class_document
        return write(self).of_version(version_of(self._audited.model.model))
