"""A few readable rules for where a correction changes the answer."""

from itertools import islice

import numpy as np
import pandas as pd

from secondguess.ensembles.correction.evidence import Evidence
from secondguess.evaluation.segments.conditions import meeting
from secondguess.evaluation.segments.errors import Mistakes
from secondguess.evaluation.segments.search import search_segments

COLUMNS = ["from", "to", "rule", "rows", "changed", "fixed", "broken"]
_MAX_KINDS, _MAX_OF_A_KIND, _MAX_RULES = 4, 3, 6
# From this share of an old answer's rows, a change is the rule and needs no condition.
_NEARLY_ALL = 0.9


def overruling_rules(evidence: Evidence) -> pd.DataFrame:
    """For the commonest changes of answer, the segments in which they gather.

    A rule counts the rows that had the old answer, and that no earlier rule of its kind has.
    """
    examples, old, new = evidence.examples, evidence.before.answers, evidence.after.answers
    kinds, counts = np.unique(np.column_stack([old, new])[old != new], axis=0, return_counts=True)
    records = []
    for before, after in kinds[np.argsort(-counts, kind="stable")[:_MAX_KINDS]]:
        rows, changed = examples.take(old == before), new[old == before] == after
        free = np.ones(len(rows), bool)
        changes = Mistakes.evenly_spread("changes", changed)
        found = (segment.conditions for segment in search_segments(rows.table, [changes]))
        for conditions in [()] if changed.mean() >= _NEARLY_ALL else islice(found, _MAX_OF_A_KIND):
            inside = meeting(conditions, rows.table) & free
            free &= ~inside
            if (here := inside & changed).any():
                labels = [examples.target.values[code] for code in (before, after)]
                counted = [inside, here, here & (rows.y == after), here & (rows.y == before)]
                text = " and ".join(map(str, conditions)) or "any row"
                records.append([*labels, text, *(int(mask.sum()) for mask in counted)])
    rules = pd.DataFrame(records, columns=COLUMNS)
    return rules.nlargest(_MAX_RULES, "changed").reset_index(drop=True) if records else rules
