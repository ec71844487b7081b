"""What a correction keeps of the first model's seasons, since its own labels span only a few."""

from dataclasses import replace

import numpy as np

from secondguess.core.estimators.profile import Profile
from secondguess.core.model import TableModel
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.runtime.parallel import random_generator
from secondguess.table.temporal import DAY

# Enough for ``monitor`` to find a month's season among them.
_ROWS = 2000
_LEAST_SPAN = 300 * DAY


def first_profile(old: TableModel, corrected: CorrectedModel) -> Profile | None:
    """In the columns of ``corrected``. None unless it has them all, over most of a year."""
    profile = old.first_profile_ if isinstance(old, CorrectedModel) else old.profile_
    time, schema = corrected.signature_.time_column, corrected.schema_
    if profile is None or time not in schema.names or profile.texts:
        return None
    known = zip(profile.sample.schema, profile.steps, strict=True)
    places = {(x.name, x.kind): at for at, (x, step) in enumerate(known) if step.is_used}
    wanted = [(x.name, x.kind) for x in schema]
    if (time, "date") not in places or not all(x in places for x in wanted):
        return None
    times = profile.sample.cells[:, places[time, "date"]]
    if not np.fmax.reduce(times) - np.fmin.reduce(times) >= _LEAST_SPAN:
        return None
    rows = np.sort(random_generator(0).permutation(len(times))[:_ROWS])
    columns = [places[x] for x in wanted]
    return replace(
        profile,
        sample=profile.sample.take(rows).select(columns),
        y=profile.y[rows],
        held_out=None,
        steps=tuple(profile.steps[at] for at in columns),
        summaries=(),
    )
