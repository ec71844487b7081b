"""Finding how long labels overlap in time.

If a target sums up a window of time, such as "buys in the next 90 days", an entity's rows whose
windows overlap have alike targets. They grow apart steadily until the rows are a window apart, and
then hardly at all. So the gap is the lag at which their variogram levels off.
"""

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.parallel import random_generator
from secondguess.table.examples import Examples
from secondguess.table.schema import Column
from secondguess.table.temporal import DAY

_MOST_ROWS, _MIN_PAIRS, _CLASSES, _SPANS = 50_000, 50, 4, 50
# Each row is paired with those of its entity that are this many rows later.
_STEPS = np.unique(np.geomspace(1, 1000, 60).round().astype(np.intp))
# Of the whole span of time. A longer gap would leave too little to score by.
_LONGEST = 0.7
# A rise under this share of that from no lag to the shortest is slow change, not overlap.
_LEVEL = 0.1
_RISE_STANDARD_ERRORS = 3.0
# Targets that stay alike for longer than this do so by nature, as salaries do.
_MOST_YEARS = 3


def find_gap(examples: Examples, entities: Codes | Indices, clock: Column | None) -> float:
    """In the units of the times, or 0 if the targets show no overlap."""
    assert examples.times is not None
    chosen = np.argsort(random_generator(0).permutation(entities.max() + 1)[entities])[:_MOST_ROWS]
    rows = chosen[np.lexsort((examples.times[chosen], entities[chosen]))]
    pairs = _pairs(entities[rows], examples.times[rows], _residuals(examples.take(rows)))
    pairs = pairs[(pairs["lag"] > 0) & (pairs["lag"] <= _LONGEST * np.ptp(examples.times))]
    if len(pairs) < 2 * _MIN_PAIRS:
        return 0.0
    # Lags count in usual steps, so that months of any length fall together.
    step = pairs["lag"][pairs["rows"] == pairs["rows"].min()].median()
    band = np.searchsorted(_STEPS, (pairs["lag"] / step).round())
    bands = pairs.groupby(band).agg(
        lag=("lag", "mean"),
        least=("lag", "min"),
        apart=("apart", "mean"),
        error=("apart", "sem"),
        size=("apart", "size"),
    )
    lag, least, apart, error, _ = bands[bands["size"] >= _MIN_PAIRS].to_numpy().T
    if len(lag) < 2:
        return 0.0
    end = int(np.argmax(apart - error - _LEVEL * apart[0] * lag / step))
    is_clear = apart[end] - apart[0] > _RISE_STANDARD_ERRORS * np.hypot(error[0], error[end])
    is_credible = least[end] <= _MOST_YEARS * _year(examples.times, clock)
    return float(least[end]) if is_clear and is_credible else 0.0


def _year(times: Floats, clock: Column | None) -> float:
    """A year in the units of the times, or infinity if they do not tell."""
    if clock is not None and clock.kind == "date":
        return 366 * DAY
    return 1 if times.min() >= 1800 and times.max() <= 2200 else np.inf


def _residuals(examples: Examples) -> Floats:
    """The target's ranks or its commonest classes, without what all rows of a time share."""
    if examples.is_numeric:
        values = rankdata(examples.y)[:, None] / len(examples)
    else:
        values = examples.y[:, None] == np.argsort(-examples.class_totals)[:_CLASSES]
    spans = rankdata(examples.times, "min") * min(_SPANS, len(examples) // 100) // len(examples)
    frame = pd.DataFrame(values, dtype=float)
    return (frame - frame.groupby(spans).transform("mean")).to_numpy()


def _pairs(entities: Codes | Indices, times: Floats, residuals: Floats) -> pd.DataFrame:
    """Of rows that are sorted by entity and time: how far apart in ``rows``, time and target."""
    parts = []
    for step in _STEPS:
        first = np.flatnonzero(entities[step:] == entities[:-step])
        apart = np.square(residuals[first + step] - residuals[first]).sum(axis=1)
        lag = times[first + step] - times[first]
        parts.append(pd.DataFrame({"rows": step, "lag": lag, "apart": apart}))
        if not len(first):
            break
    return pd.concat(parts, ignore_index=True)
