"""How figures are written for people."""

import math
from collections.abc import Sequence

from secondguess.core.scoring.metrics import Metric
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.evaluation.significance import SIGNIFICANCE_LEVEL
from secondguess.report.document import MARKS

UNDEFINED = "n/a"


def score_text(metric: Metric, score: float) -> str:
    if math.isnan(score):
        return UNDEFINED
    if metric.has_units:
        return quantity_text(score)
    return f"{score:z.2%}" if metric.is_share else f"{score:z.3f}"


def spread_text(metric: Metric, spread: float) -> str:
    return score_text(metric, spread).removesuffix("%")


def p_value_text(p_value: float) -> str:
    if math.isnan(p_value):
        return ""
    return "<0.001" if p_value < 0.001 else f"{p_value:.3f}"


def p_clause(p_value: float) -> str:
    return "p < 0.001" if p_value < 0.001 else f"p = {p_value:.3f}"


def in_words(names: Sequence[str]) -> str:
    """As in "a, b and c"."""
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def next_text(names: Sequence[str]) -> str:
    """A sentence on the runners-up, after a space."""
    return f" Next {'are' if names[1:] else 'is'} {in_words(names)}." if names else ""


def first_of_text(n_shown: int, n_all: int) -> str:
    """For the end of a title, if only some are shown."""
    return f" (the first {n_shown:,} of {n_all:,})" * (n_shown < n_all)


def seconds_text(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:,.2f} s"


def marks_note(baseline: str, test: str = "the corrected resampled t-test") -> str:
    return (
        f"{MARKS[1]} is significantly better than {baseline}, and {MARKS[-1]} significantly worse, "
        f"by {test} at the {SIGNIFICANCE_LEVEL:.0%} level. "
        "With no mark, the difference may be chance."
    )


def share_text(share: float) -> str:
    return UNDEFINED if math.isnan(share) else f"{share:z.1%}"


def amount_text(weight: float) -> str:
    """A number of rows, which weights can make fractional."""
    return f"{weight:,.1f}".removesuffix(".0")
