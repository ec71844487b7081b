"""Names for features that can be read aloud, such as "payments: count in the last 30 days"."""

from secondguess.io.feature_plan import (
    DAY,
    HOUR,
    MINUTE,
    SECOND,
    YEAR,
    Feature,
    FeaturePlan,
    Field,
    Link,
    route_name,
)
from secondguess.table.schema import Column

_UNITS = {YEAR: "year", DAY: "day", HOUR: "hour", MINUTE: "minute", SECOND: "second"}
PHRASES = {
    "value": "{of}",
    "age": "{units} since {of}",
    "count": "count",
    "share": "share",
    "times": "distinct times",
    "since last": "{units} since the last",
    "since first": "{units} since the first",
    "interval": "mean {units} between them",
    "overdue": "time since the last over the mean time between them",
    "sum": "sum of {of}",
    "ratio": "{of} per {other}",
    "mean": "mean {of}",
    "recent count": "count",
    "recent times": "distinct times",
    "rate": "distinct times",
    "recent sum": "sum of {of}",
    "recent mean": "mean {of}",
    "min": "least {of}",
    "max": "greatest {of}",
    "trend": "trend of {of}",
    "last": "last {of}",
    "at greatest": "{of} with the greatest {other}",
    "distinct": "distinct {of} values",
}


def span_text(plan: FeaturePlan, ticks: int, *, exact: bool = True) -> str:
    if not plan.is_dated:
        return f"{ticks / plan.ticks:.15g}"
    fits = (x for x in _UNITS if (ticks % x == 0 if exact else ticks >= 2 * x))
    size = next((x for x in fits if ticks != YEAR or x != YEAR), SECOND)
    count = round(ticks / size)
    return f"{count} {_UNITS[size]}{'s' * (count != 1)}"


def time_text(plan: FeaturePlan, ticks: float) -> str:
    return Column("", "date" if plan.is_dated else "numeric").spell(ticks / plan.ticks)


def matched_text(link: Link) -> str:
    """A share that is nearly all, or nearly none, is not rounded to that."""
    share = link.matched
    return (
        f"{min(max(share, 0.001), 0.999):.1%}"
        if 0.99 < share < 1 or share < 0.01
        else f"{share:.0%}"
    )


def feature_name(plan: FeaturePlan, feature: Feature) -> str:
    is_delayed = feature.delay > 0 and not plan.link(feature.route).is_lookup

    def column(field: Field | None) -> str:
        if field is None:
            return "count"
        return " ".join([*field.route[len(feature.route) :], field.column])

    def last(window: int) -> str:
        return f"the {'last ' * (not is_delayed)}{span_text(plan, window).removeprefix('1 ')}"

    units = f"{_UNITS[plan.unit]}s" if plan.is_dated else "time"
    phrase = PHRASES[feature.statistic]
    phrase += " × {other}" * (feature.statistic == "sum" and feature.other is not None)
    name = phrase.format(of=column(feature.of), other=column(feature.other), units=units)
    if feature.where:
        name += f" where {column(feature.where)} = {feature.value}"
    if feature.same:
        name += f" with the same {column(feature.same)}"
    if feature.window and feature.statistic.startswith("recent"):
        name += f" weighted to {last(feature.window)}"
    elif feature.window:
        name += f" in {last(feature.window)}"
    if feature.statistic == "rate" and feature.longer:
        name += f" per {span_text(plan, feature.longer).removeprefix('1 ')}"
    if feature.statistic == "trend":
        name += f" against {last(feature.longer) if feature.longer else 'all time'}"
    if is_delayed:
        name += f" up to {span_text(plan, feature.delay)} {'ago' if plan.is_dated else 'earlier'}"
    return " ".join(f"{route_name(feature.route)}: {name}".split())
