"""A few readable rules for where a correction changes the answer."""

from itertools import islice

import numpy as np
import pandas as pd

from secondguess.ensembles.correction.evidence import Evidence
from secondguess.workflows.audit.search import meeting, search_segments

_MAX_RULES = 5
COLUMNS = ["rule", "from", "to", "rows", "changed", "fixed", "broken"]


def overruling_rules(evidence: Evidence) -> pd.DataFrame:
    """Segments in which changes gather. Each counts only the rows that no earlier one has."""
    examples, old, new = evidence.examples, evidence.before.answers, evidence.after.answers
    changed, free, records = old != new, np.ones(len(old), bool), []
    segments = search_segments(examples.table, changed) if 0 < changed.mean() < 1 else iter(())
    for segment in islice(segments, _MAX_RULES):
        inside = meeting(segment.conditions, examples.table) & free
        if not (here := inside & changed).any():
            continue
        free &= ~inside
        pairs, counts = np.unique(np.column_stack([old, new])[here], axis=0, return_counts=True)
        labels = [examples.target.values[code] for code in pairs[counts.argmax()]]
        counted = [inside, here, here & (new == examples.y), here & (old == examples.y)]
        text = " and ".join(map(str, segment.conditions))
        records.append([text, *labels, *(int(rows.sum()) for rows in counted)])
    return pd.DataFrame(records, columns=COLUMNS)
