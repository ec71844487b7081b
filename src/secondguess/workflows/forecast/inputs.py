"""A table's other columns as inputs: those whose future is known, and those with only a past."""

import numpy as np
import pandas as pd

from secondguess.runtime.arrays import Floats, Indices
from secondguess.runtime.errors import DataError, OptionError, counted, listing, notice
from secondguess.table.encoding import encode
from secondguess.workflows.forecast.timeline import Timeline

MAX_INPUT_VALUES = 50


def input_cells(
    inputs: pd.DataFrame, known: list[str], series: Indices
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The known inputs and the others as numbers, with a column for each category."""
    ahead, past, unfit = dict[str, Floats](), dict[str, Floats](), []
    for name, given in inputs.items():
        table, found = encode(given.to_frame()), ahead if name in known else past
        column, cells = table.schema[0], table.cells[:, 0]
        n_values = pd.Series(cells).groupby(series).nunique(dropna=False).max()
        if name not in known and n_values <= 1:  # It describes a series, and has no past.
            continue
        if column.kind == "date" or len(column.values) > MAX_INPUT_VALUES:
            if name in known:
                raise OptionError(
                    f"--known takes numbers, or text of up to {MAX_INPUT_VALUES} values, but "
                    f"{name!r} holds {'dates' if column.kind == 'date' else 'more'}."
                )
            unfit.append(name)
        elif column.is_nominal:
            # The commonest value, which may be a blank, is what the others are measured from.
            usual = np.bincount(np.nan_to_num(cells + 1).astype(np.intp)).argmax() - 1
            values = (x for x in enumerate(column.values) if x[0] != usual)
            found |= {f"{name} = {value}": 1.0 * (cells == code) for code, value in values}
        else:  # A flag is often written only where it is on.
            found[name] = np.nan_to_num(cells) if pd.Series(cells).nunique() == 1 else cells
    if unfit:
        notice(f"Left out of the inputs, as dates or as text of too many values: {listing(unfit)}.")
    index = pd.RangeIndex(len(inputs))
    return pd.DataFrame(ahead, index), pd.DataFrame(past, index)


def check_future(timeline: Timeline, counts: Indices) -> None:
    panel, noun = timeline.panel, timeline.frequency.noun
    future = panel.ahead(panel.ends)
    is_filled = (np.nan_to_num(panel.past[future]) != 0).any(axis=(0, 1))
    if unread := [
        x.partition(" = ")[0] for x, on in zip(timeline.past, is_filled, strict=True) if on
    ]:
        notice(
            f"The rows to forecast have values of {listing(dict.fromkeys(unread))}. To use those, "
            "give --known."
        )
    if not timeline.known:
        return
    reached = (counts[future] > 0).any(axis=0)
    if (most := np.flatnonzero(np.append(True, reached))[-1]) < panel.horizon:
        raise DataError(
            f"--known needs a row for each {noun} to forecast, with {timeline.target!r} left "
            f"blank. The table has {most:,} of {panel.horizon:,}. Add the rest"
            + (f", or give --horizon {most}." if most else ".")
        )
    past = panel.known[panel.before(panel.ends)]
    is_flat = ~(np.fmax.reduce(past) > np.fmin.reduce(past))
    if flat := [name for name, on in zip(timeline.known, is_flat, strict=True) if on]:
        notice(f"No effect can be learned of {listing(flat)}, with no change in the past.")


def fill_known(timeline: Timeline, counts: Indices) -> None:
    """A price stays until it is changed, but a holiday or a discount passes."""
    panel, told = timeline.panel, set[str]()
    is_wanted = ~panel.before(panel.ends) | ((counts > 0) & ~np.isnan(panel.values))
    for name, cells in zip(timeline.known, panel.known.T, strict=True):
        blanks, stays = np.flatnonzero(np.isnan(cells) & is_wanted), not (cells <= 0).any()
        if stays:
            cells[:] = panel.carried(cells)
        if len(blanks) and (column := name.partition(" = ")[0]) not in told:
            told.add(column)
            notice(
                f"{column!r} has no value for {counted(len(blanks), timeline.frequency.noun)} "
                f"({timeline.places(blanks)}). Its {'last' if stays else 'usual'} value stands in. "
                "If a blank means 0, write 0."
            )
