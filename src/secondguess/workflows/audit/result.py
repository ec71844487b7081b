"""The result of an audit."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from secondguess.ensembles.rectifier.classifier import AssorterRectifierClassifier
from secondguess.report.document import Document
from secondguess.report.result import Result
from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import OptionError, counted
from secondguess.runtime.options import whole
from secondguess.workflows.audit.document import audit_document
from secondguess.workflows.audit.segments import Segment, Segments, error_interval
from secondguess.workflows.audit.subject import Subject

_COLUMNS = [
    *("segment", "rows", "errors", "error_rate", "held_out_error_rate", "low", "high", "p"),
    *("usually_right", "usually_right_share", "mistaken_class", "mistaken_for"),
]


@dataclass(frozen=True, eq=False)
class Findings:
    segments: Segments
    doubted: Indices
    sureness: Floats
    warning: str | None


class Audit(Result):
    """What ``audit`` found. Print it, or take its figures as frames.

    Rows are named by the index of ``X`` if it is a pandas frame, and otherwise by position.

    Attributes
    ----------
    error_rate : float
        Over all the rows.
    segments : DataFrame
        The confirmed segments, the clearest first: ``segment`` in words; its ``rows``, ``errors``
        and ``error_rate``; the ``held_out_error_rate`` on the rows that had no part in finding
        it, with its 95% interval from ``low`` to ``high`` and its corrected ``p``; the class that
        is ``usually_right`` there, with its ``usually_right_share``; and the commonest error, in
        which the ``mistaken_class`` is ``mistaken_for`` another.
    fixed, broken : int
        The rows that a rectifier would put right, and would get wrong, out of fold.
    corrected_model : AssorterRectifierClassifier
        The model with that rectifier, or without it if the gain may be chance. For predictions
        made elsewhere, it takes their columns along with the table's.
    mislabelled : DataFrame
        The rows whose label is most in doubt, the likeliest first: ``row``, any identifier,
        ``label``, the ``suggested`` class, and that class's ``probability``.
    """

    def __init__(
        self,
        subject: Subject,
        findings: Findings,
        corrected: AssorterRectifierClassifier,
        index: pd.Index,
        identifier: pd.Series | None,
    ) -> None:
        self._subject, self._findings, self._index = subject, findings, index
        self._wrong = subject.answers != subject.examples.y
        self.error_rate = float(self._wrong.mean())
        described = map(self._described, findings.segments.confirmed)
        self.segments = pd.DataFrame(list(described), columns=_COLUMNS)
        self.corrected_model = corrected
        self.fixed, self.broken = (
            corrected.account_.overall.fixed,
            corrected.account_.overall.broken,
        )
        self.mislabelled = self._doubted(identifier)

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

    def _described(self, segment: Segment) -> list[Any]:
        examples, wrong = self._subject.examples, self._wrong[segment.inside]
        y, answers = examples.y[segment.inside], self._subject.answers[segment.inside]
        held_out = self._wrong[segment.inside & self._findings.segments.held_out]
        counts, classes = np.bincount(y), examples.target.values
        mistakes, times = np.unique(
            np.column_stack([y, answers])[wrong], axis=0, return_counts=True
        )
        return [
            *(segment.text, len(y), int(wrong.sum()), wrong.mean()),
            *(held_out.mean(), *error_interval(held_out), segment.p_value),
            *(classes[counts.argmax()], counts.max() / len(y)),
            *(classes[code] for code in mistakes[times.argmax()]),
        ]

    def _doubted(self, identifier: pd.Series | None) -> pd.DataFrame:
        rows, examples = self._findings.doubted, self._subject.examples
        classes = np.fromiter(examples.target.values, dtype=object)
        frame = pd.DataFrame(
            {
                "row": self._index[rows].to_flat_index(),
                "label": classes[examples.y[rows]],
                "suggested": classes[self._subject.answers[rows]],
                "probability": self._findings.sureness,
            }
        )
        if identifier is not None and str(identifier.name) not in frame:
            frame.insert(1, str(identifier.name), identifier.convert_dtypes().array[rows])
        return frame.infer_objects()

    def _document(self) -> Document:
        return audit_document(self)
