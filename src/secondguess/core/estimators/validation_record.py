"""What ``train`` reported of a model, which its file keeps for the model card.

It is words and finished tables, so the card of an old file still says what was said at the time.
"""

from dataclasses import dataclass

import numpy as np

from secondguess.runtime.arrays import Floats


def _are_texts(*items: object) -> bool:
    return all(isinstance(item, str) for item in items)


@dataclass(frozen=True)
class RecordedTable:
    """Each cell is its text and its emphasis. The first ``n_labels`` columns hold words."""

    title: str
    header: tuple[str, ...]
    rows: tuple[tuple[tuple[str, str], ...], ...]
    n_labels: int

    def _is_sound(self) -> bool:
        cells = [cell for row in self.rows for cell in row]
        return (
            isinstance(self.n_labels, int)
            and all(len(row) == len(self.header) for row in self.rows)
            and _are_texts(self.title, *self.header)
            and all(len(cell) == 2 and _are_texts(*cell) for cell in cells)
        )


@dataclass(frozen=True)
class RecordedChapter:
    paragraphs: tuple[str, ...]
    tables: tuple[RecordedTable, ...]

    def _is_sound(self) -> bool:
        return _are_texts(*self.paragraphs) and all(type(x) is RecordedTable for x in self.tables)


@dataclass(frozen=True, eq=False)
class ValidationRecord:
    """``tenths`` has the columns of actual against expected, if there is such a table."""

    finding: str
    scores: RecordedChapter
    calibration: RecordedChapter
    subgroups: RecordedChapter
    limits: tuple[str, ...]
    tenths: dict[str, Floats]

    def _is_sound(self) -> bool:
        chapters, columns = (self.scores, self.calibration, self.subgroups), self.tenths.values()
        needed = {"tenth", "rows", "actual", "expected", "low", "high"}
        return (
            _are_texts(self.finding, *self.limits)
            and all(type(x) is RecordedChapter for x in chapters)
            and (not self.tenths or needed <= self.tenths.keys())
            and all(isinstance(x, np.ndarray) and x.dtype == float and x.ndim == 1 for x in columns)
            and len(set(map(len, columns))) <= 1
        )
