"""The metrics and the baseline of a comparison, from its options."""

from collections.abc import Iterable

from secondguess.core.metrics import Metric
from secondguess.core.objective import Objective
from secondguess.evaluation.scores.scorecard import leading_metrics
from secondguess.runtime.errors import OptionError, listing, suggestion

# The default. It is compared by identity, since a user's own list of these has the first decide.
USUAL_METRICS = ("accuracy", "log_loss", "kappa")


def find_metrics(names: str | Iterable[str] | None, objective: Objective) -> list[Metric]:
    if names is None or names is USUAL_METRICS:
        return objective.usual_metrics
    names = names.split(",") if isinstance(names, str) else names
    metrics = [
        objective.metric(name) for name in (names if isinstance(names, Iterable) else [names])
    ]
    if not metrics:
        raise OptionError(f"metrics is empty. Name at least one, such as {objective.lead.name!r}.")
    return list(dict.fromkeys(metrics))


def find_leading_metrics(
    names: str | Iterable[str] | None, objectives: dict[str | None, Objective]
) -> dict[str | None, list[Metric]]:
    """For each table, the metrics that its objective puts first, unless the user named any."""
    leading = {table: leading_metrics(objective) for table, objective in objectives.items()}
    is_named = names is not None and names is not USUAL_METRICS
    # Many tables are ranked by one metric.
    if is_named or len({tuple(each[:1]) for each in leading.values()}) > 1:
        return {table: [] for table in objectives}
    return leading


def find_baseline(wanted: str | None, names: list[str]) -> str:
    if wanted is None or wanted in names:
        return names[0] if wanted is None else wanted
    if not isinstance(wanted, str):
        raise OptionError(f"baseline must be a model's name, one of {listing(names)}.")
    for name in names:
        if name.replace(" ", "").lower() == wanted.replace(" ", "").lower():
            return name
    raise OptionError(
        f"The baseline {wanted!r} is not among the models: {listing(names)}."
        f"{suggestion(wanted, names) or ' Add it to them.'}"
    )
