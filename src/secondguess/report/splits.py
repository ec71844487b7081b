"""Words and tables about how rows were held out: periods, and flags that seem to be missing."""

from collections.abc import Iterable, Mapping, Sequence

import pandas as pd

from secondguess.evaluation.split_checks.run import SplitWarning
from secondguess.report.document import Cell, Grid
from secondguess.table.schema import Column


def periods_grid(
    periods: pd.DataFrame, clock: Column | None, figures: Mapping[str, Iterable[str]], what: str
) -> Grid:
    """``figures`` has a text for each period under each heading. ``what`` starts the title."""
    ends = zip(periods["start"], periods["end"], strict=True)
    spans = [start if start == end else f"{start} to {end}" for start, end in ends]
    columns = [spans, map("{:,}".format, periods["rows"]), *figures.values()]
    return Grid(
        ["in order" if clock is None else clock.name, "rows", *figures],
        [list(map(Cell, row)) for row in zip(*columns, strict=True)],
        f"{what} in each period, by a model of all earlier rows",
    )


def flag_cautions(warnings: Sequence[SplitWarning]) -> str:
    """For the end of a headline, since a saved report does not hold the warnings."""
    return "".join(
        f" That may be too hopeful: with {warning.flag}, a quick model's "
        f"{warning.fall.metric.title} {'falls' if warning.fall.metric.sign > 0 else 'rises'} "
        f"from {' to '.join(warning.figures)}."
        for warning in warnings
    )
