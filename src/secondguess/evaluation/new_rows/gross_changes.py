"""Changes in new rows that are too gross to miss, found from the model's profile as it predicts."""

from dataclasses import dataclass, field

import numpy as np

from secondguess.core.model import TableModel
from secondguess.core.profile import ColumnSummary, Profile
from secondguess.evaluation.new_rows.number_changes import factor_text, moves_on, unit_factor
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import counted, notice
from secondguess.table.table import Table

_ROWS_KEPT = 1000
# In fewer rows, only a value far out of range is a surprise.
_MANY_ROWS = 20
_GROSS_SHARE = 0.25
# A value is far out of range if it is this many times that range beyond it.
_FAR = 3
_MOST_NOTICES = 5


@dataclass
class GrossChanges:
    """Looks at evenly spaced rows, so that its time and memory do not grow with the file."""

    model: TableModel
    n_rows: int = 0
    stride: int = 1
    # For each row that is kept, a cell for each of the profile's summaries.
    cells: list[Floats] = field(default_factory=list)

    def add(self, table: Table) -> None:
        if (profile := self.model.profile_) is None or not len(table):
            return
        start, self.n_rows = self.n_rows, self.n_rows + len(table)
        while self.n_rows > 2 * _ROWS_KEPT * self.stride:
            self.cells = [np.concatenate(self.cells)[::2]] if self.cells else []
            self.stride *= 2
        few = table.take(np.s_[-start % self.stride :: self.stride])
        if len(few):
            self.cells.append(np.array([profile.values(few, x)[1] for x in profile.summaries]).T)

    def tell(self) -> None:
        if (profile := self.model.profile_) is None or not self.cells:
            return
        pairs = zip(profile.summaries, np.concatenate(self.cells).T, strict=True)
        found = [
            f"Warning: {summary.column.name!r} is not as in training: {text}."
            for summary, cells in pairs
            if summary.column.name != self.model.time_column_
            and (text := _of_missing(summary, cells) or _of_numbers(profile, summary, cells))
        ]
        for text in found[:_MOST_NOTICES]:
            notice(text)
        if found:
            n_more = len(found) - _MOST_NOTICES
            more = f"That goes for {counted(n_more, 'more column')} too. " * (n_more > 0)
            notice(f"{more}Run monitor to see how much this matters to the model.")


def _of_missing(summary: ColumnSummary, cells: Floats) -> str:
    if len(cells) < _MANY_ROWS:
        return ""
    was, now = summary.missing_share, np.isnan(cells).mean()
    least = max(_GROSS_SHARE, 4 * np.sqrt(was * (1 - was) / len(cells)))
    # ``UnseenValues`` tells of a column that is wholly empty.
    if now - was < least or now == 1:
        return ""
    return f"{now:.0%} of its values are missing, against {was:.0%}"


def _of_numbers(profile: Profile, summary: ColumnSummary, cells: Floats) -> str:
    column = summary.column
    if column.is_nominal or not summary.low < summary.high:
        return ""
    new = cells[~np.isnan(cells)]
    reach = _FAR * (summary.high - summary.low)
    far = (new < summary.low - reach) | (new > summary.high + reach)
    # A long tail can throw out one such value, but not several.
    n_far = np.count_nonzero(far)
    is_far = n_far > 0 and n_far >= min(_GROSS_SHARE * len(new), max(5, 0.02 * len(new)))
    if not is_far and len(new) < _MANY_ROWS:
        return ""
    old = profile.values(profile.sample, summary)[1]
    if not len(old := old[~np.isnan(old)]):
        return ""
    low, high = np.quantile(old, 0.005, method="lower"), np.quantile(old, 0.995, method="higher")
    unusual = (new < low) | (new > high)
    # The range of a few training rows leaves more out.
    is_gross = unusual.mean() >= _GROSS_SHARE + 4 / len(old) and unusual.sum() >= _MANY_ROWS / 2
    if not (is_far or is_gross) or moves_on(column, old, new):
        return ""
    if column.kind == "numeric" and (factor := unit_factor(old, new)):
        return f"its values are {factor_text(factor)}"
    span = f"{column.spell(low)} to {column.spell(high)}"
    example = column.spell(np.quantile(new[far if is_far else unusual], 0.5, method="lower"))
    return f"{unusual.mean():.0%} of its values, such as {example}, are outside the usual {span}"
