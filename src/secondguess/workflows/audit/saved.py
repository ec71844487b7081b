"""Segments as a JSON file that can be read and edited, with the figures that they had."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np

from secondguess.evaluation.segments.errors import independent_rows
from secondguess.evaluation.segments.features import Feature, PlainCondition, as_record
from secondguess.io.outputs import FilePath
from secondguess.runtime.arrays import Mask
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import DataError
from secondguess.table.table import Table
from secondguess.workflows.audit.audited import AuditedRows
from secondguess.workflows.audit.confirming import Segment
from secondguess.workflows.audit.mistakes import ERRORS

FORMAT = 1


@dataclass(frozen=True)
class Baseline:
    """A segment's mistakes on the held-out rows, which the search did not flatter.

    ``independent_rows`` is fewer than ``rows`` if they came in groups. ``possible`` counts the
    answers that could have been such a mistake, and ``expected`` is by the model's probabilities.
    """

    rows: int
    independent_rows: float
    possible: int
    mistakes: int
    expected: float | None

    def __post_init__(self) -> None:
        if not (
            0 < self.mistakes <= self.possible <= self.rows
            and 0 < self.independent_rows <= self.rows
        ):
            raise ValueError("the held-out counts do not fit together")
        if self.expected is not None and not 0 < self.expected < self.possible:
            raise ValueError("the expected mistakes do not fit the held-out counts")


@dataclass(frozen=True)
class MeanBaseline:
    """The same for a numeric target: the mean of a ``measure``, and what it should be."""

    rows: int
    measure: str
    mean: float
    standard_error: float
    ideal: float

    def __post_init__(self) -> None:
        if not (np.isfinite([self.mean, self.ideal]).all() and self.standard_error >= 0):
            raise ValueError("the held-out mean and its standard error must be numbers")


@dataclass(frozen=True)
class SavedSegment:
    """One that a user wrote has no ``baseline``. ``positive`` is the class that misses are of."""

    text: str
    conditions: tuple[PlainCondition, ...]
    kind: str | None
    mistake: str
    positive: Any
    baseline: Baseline | MeanBaseline | None

    def mask(self, table: Table) -> Mask:
        return np.logical_and.reduce([condition.mask(table) for condition in self.conditions])

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Self:
        conditions = tuple(map(PlainCondition.from_record, record["conditions"]))
        if not conditions:
            raise ValueError("a segment has no conditions")
        held_out = record.get("held_out")
        kind = MeanBaseline if "measure" in (held_out or ()) else Baseline
        return cls(
            str(record["segment"]),
            conditions,
            record.get("kind"),
            str(record.get("mistake", ERRORS)),
            record.get("positive"),
            None if held_out is None else kind(**held_out),
        )


def count_baseline(segment: Segment, audited: AuditedRows, held_out: Mask) -> Baseline:
    own, tested = audited.mistakes[segment.mistake], segment.inside & held_out
    possible, made, expected = own.tally(tested).tolist()
    return Baseline(
        int(tested.sum()),
        independent_rows(own.observed[tested], audited.groups_of(tested)),
        int(possible),
        int(made),
        expected if audited.has_probabilities else None,
    )


def segment_record(
    segment: Segment,
    features: list[Feature],
    audited: AuditedRows,
    baseline: Baseline | MeanBaseline,
) -> dict[str, Any]:
    positive = audited.objective.positive
    return {
        "segment": segment.text,
        "conditions": [as_record(condition, features) for condition in segment.conditions],
        "kind": segment.kind,
        "mistake": segment.mistake,
        "positive": None if positive is None else audited.examples.target.values[positive],
        "held_out": asdict(baseline),
    }


def write_segments(records: list[dict[str, Any]], path: FilePath) -> None:
    whole = {"format": FORMAT, "segments": records}
    with replacing(path) as file:
        file.write(f"{json.dumps(whole, indent=2, ensure_ascii=False, default=str)}\n".encode())


def read_segments(path: FilePath) -> list[SavedSegment]:
    try:
        whole = json.loads(Path(path).expanduser().read_bytes())
        if whole["format"] != FORMAT:
            raise ValueError(f"its format is {whole['format']!r}, and this version reads {FORMAT}")
        return list(map(SavedSegment.from_record, whole["segments"]))
    except OSError as error:
        raise DataError(f"Cannot read the segments in {path}: {error.strerror}.") from None
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise DataError(
            f"{path} is not a file of segments: {cause}. Give one that --save-segments wrote."
        ) from None
