"""The result of an audit with a numeric target."""

from typing import Any

import numpy as np

from secondguess.evaluation.segments.significance import Mean
from secondguess.report.document import Document
from secondguess.runtime.arrays import Mask
from secondguess.workflows.audit.audited import AuditedNumbers
from secondguess.workflows.audit.bias import measure_of
from secondguess.workflows.audit.confirming import Segment
from secondguess.workflows.audit.number_document import number_document
from secondguess.workflows.audit.result import Audit
from secondguess.workflows.audit.saved import MeanBaseline

_COLUMNS = [
    *("segment", "kind", "mistake", "rows", "mean_predicted", "mean_true", "bias", "mae"),
    *("measure", "held_out", "low", "high", "p"),
]


class NumberAudit(Audit):
    """``bias`` is the mean of the answers less that of the targets."""

    _columns = _COLUMNS
    _audited: AuditedNumbers

    def __init__(self, *parts: Any) -> None:
        super().__init__(*parts)
        errors, self.error_rate = self._audited.errors, np.nan
        self.bias, self.mae = float(errors.mean()), float(np.abs(errors).mean())

    def _described(self, segment: Segment) -> dict[str, Any]:
        names = {"segment": segment.text, "kind": segment.kind, "mistake": segment.mistake}
        return names | self._means(segment.inside, segment.mistake) | {"p": segment.p_value}

    def _means(self, inside: Mask, mistake: str) -> dict[str, Any]:
        audited, held_out = self._audited, self._held_out_mean(inside, mistake)
        low, high = held_out.interval()
        return {
            "rows": int(inside.sum()),
            "mean_predicted": audited.answers[inside].mean(),
            "mean_true": audited.examples.y[inside].mean(),
            "bias": audited.errors[inside].mean(),
            "mae": np.abs(audited.errors[inside]).mean(),
            "measure": measure_of(audited, mistake).name,
            "held_out": held_out.mean,
            "low": low,
            "high": high,
        }

    def _held_out_mean(self, inside: Mask, mistake: str) -> Mean:
        tested = inside & self._findings.segments.held_out
        values = measure_of(self._audited, mistake).values
        return Mean.of(values[tested], self._audited.groups_of(tested))

    def _baseline(self, segment: Segment) -> MeanBaseline:
        name, _, ideal = measure_of(self._audited, segment.mistake)
        mean, error, _ = self._held_out_mean(segment.inside, segment.mistake)
        rows = int((segment.inside & self._findings.segments.held_out).sum())
        return MeanBaseline(rows, name, mean, error, ideal)

    def _document(self) -> Document:
        return number_document(self)
