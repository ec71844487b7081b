"""Checks on related tables: keys that match nothing, unlike clocks, and tables gone stale."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from secondguess.io.feature_plan import Feature, FeaturePlan, Field, Link, Route
from secondguess.related.joins import Joins
from secondguess.related.naming import span_text, time_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, listing, notice

# A link from a link may multiply its rows by this much, or else reach this many.
_MOST_GROWTH, _MOST_REACHED = 20, 50_000_000
# A few new customers may well have no match. This many keys that should have one cannot all be new.
_SURE_KEYS = 20
# A table is stale for a row if it has been silent this many times as long as ever in training.
_SILENCE = 2
_NOTABLE_SHARE = 0.05
_FALL_IN_MATCHES = 0.25


def no_match(joins: Joins, link: Link) -> str:
    parent, own = joins.tables[link.route[:-1]], joins.tables[link.route]
    sides = zip((parent, own), (link.on, link.keys), joins.codes(link), strict=True)
    found = [
        f"{cells.name} has "
        + (f"keys such as {cells.spell(names, int(np.argmax(codes >= 0)))}" if has else "no key")
        + f" in {listing(names)}"
        for cells, names, codes in sides
        for has in [(codes >= 0).any()]
    ]
    return (
        f"No row has a match in {link.name!r}: {found[0]}, and {found[1]}. Check the table, and "
        "that both spell the key alike."
    )


def _times_by_zone(joins: Joins, time: Field) -> dict[str | None, str]:
    sides = [(joins.tables[()], str(joins.plan.time)), (joins.tables[time.route], time.column)]
    return {x.zones.get(x.find([y])[0]): f"{y!r} ({x.name})" for x, y in sides}


def check_clocks(joins: Joins) -> None:
    """Refuses times whose order is not known, since a guess could show the future."""
    for time in (link.time for link in joins.plan.links if link.time):
        zones, cells = _times_by_zone(joins, time), joins.tables[time.route]
        if zones.keys() == {"none", "other"}:
            raise DataError(
                f"{zones['other']} has a time zone, but {zones['none']} has none, so their order "
                "is not known. Give both a zone or neither. Beside dates with no time of day, "
                "take the zone off, as with .dt.tz_localize(None)."
            )
        if cells.find([time.column])[0] in cells.months:
            asked = joins.main_times().drop_null().to_numpy().astype("M8[us]")
            if (asked != asked.astype("M8[M]")).any():
                raise DataError(
                    f"{cells.name}: the time {time.column!r} holds months, so a row from the "
                    "middle of one would see the rest of it. Give the day on which each row became "
                    "known, such as its month's last."
                )


def tell_of_clocks(joins: Joins) -> None:
    """PostgreSQL gives every time with a zone in UTC, so this is too common to refuse."""
    for time in (link.time for link in joins.plan.links if link.time):
        if (zones := _times_by_zone(joins, time)).keys() == {"none", "UTC"}:
            notice(
                f"Warning: {zones['none']} has no time zone, so it is taken to be in UTC, as "
                f"{zones['UTC']} is. If it is local, give it its zone, or rows may see the future."
            )


def check_reach(joins: Joins) -> None:
    for link in joins.plan.links:
        if link.is_lookup:
            continue
        size = max(len(joins.tables[x.route]) for x in joins.plan.chain(link.route))
        if (reach := joins.reach(link.route)) > max(_MOST_GROWTH * size, _MOST_REACHED):
            raise DataError(
                f"{link.name!r} has many rows a key on both sides, which make about {reach:,.0f} "
                "pairs. Link it to the main table, or summarise it to one row a key."
            )


def silences(events: np.ndarray, asked: np.ndarray) -> Floats:
    """How old the table's latest row was at each of these times, or NaN before its first."""
    events = np.sort(events)
    before = np.searchsorted(events, asked) - 1
    if not len(events):
        return np.full(len(asked), np.nan)
    return np.where(before < 0, np.nan, asked - events[before])


def _look_back(feature: Feature) -> int | None:
    """None if it takes all rows, however old."""
    if feature.statistic.startswith("recent") or feature.window is None:
        return None
    return feature.longer if feature.statistic == "trend" else feature.window


class TableWarning(NamedTuple):
    """``kind`` is "stale", "short" for a table without its early rows, or "unmatched"."""

    table: str
    kind: str
    message: str

    @property
    def is_fault(self) -> bool:
        """Fewer matches may only be a sign of new customers."""
        return self.kind != "unmatched"


@dataclass
class Freshness:
    """Compares the related tables with those of training, over all batches of main rows."""

    plan: FeaturePlan
    n_untimed: int = 0
    _joins: Joins | None = None
    _times: list[np.ndarray] = field(default_factory=list)
    # For each link: the parent's rows, those with a match, and their distinct keys.
    _counts: dict[Route, np.ndarray] = field(default_factory=dict)

    def add(self, joins: Joins) -> None:
        is_first, self._joins = self._joins is None, joins
        self.n_untimed += joins.main_times().null_count if self.plan.time else 0
        self._times.append(joins.main_times().drop_null().to_numpy())
        for link in self.plan.links:
            if is_first or len(link.route) == 1:
                found, keys = joins.matches(link) > 0, joins.codes(link)[0]
                counts = np.array([len(found), found.sum(), len(np.unique(keys))])
                self._counts[link.route] = counts + self._counts.get(link.route, 0)

    def warnings(self) -> list[TableWarning]:
        """Raises if a link that should have matches has none."""
        found = []
        for link in self.plan.links if self._joins else ():
            texts = {"unmatched": self._of_matches(link), **self._of_times(link)}
            found += [TableWarning(link.name, kind, text) for kind, text in texts.items() if text]
        return found

    def _of_matches(self, link: Link) -> str:
        assert self._joins is not None
        n_rows, n_matched, n_keys = self._counts[link.route]
        if not n_matched and n_keys * link.matched >= _SURE_KEYS:
            raise DataError(no_match(self._joins, link))
        share = n_matched / max(n_rows, 1)
        error = np.sqrt(link.matched * (1 - link.matched) / max(n_keys, 1))
        least = _NOTABLE_SHARE if link.is_lookup else _FALL_IN_MATCHES
        if link.matched - share < max(least, 4 * error):
            return ""
        return (
            f"{share:.0%} of rows have a match in {link.name!r}, against {link.matched:.0%} in "
            "training. Check that it is up to date, and spells the key as before."
        )

    def _of_times(self, link: Link) -> dict[str, str]:
        assert self._joins is not None
        plan, asked = self.plan, np.concatenate(self._times)
        if link.time is None or link.lag is None or link.start is None or not len(asked):
            return {}
        events, found = self._joins.times(link.time).drop_null().to_numpy(), {}
        ages = silences(events, asked)
        is_stale = ages > _SILENCE * max(link.lag, plan.unit)
        if is_stale.mean() >= _NOTABLE_SHARE:
            worst = int(np.nanargmax(ages))
            found["stale"] = (
                f"{link.name!r} is stale for {is_stale.mean():.0%} of the rows: it has nothing "
                f"from {time_text(plan, asked[worst] - ages[worst])} until a row of "
                f"{time_text(plan, asked[worst])}. In training it was seldom over "
                f"{span_text(plan, max(link.lag, plan.unit), exact=False)} behind. Bring it up to "
                "date."
            )
        below = [x for x in plan.features if x.route[: len(link.route)] == link.route]
        spans = [_look_back(x) for x in below]
        needed = link.start
        if all(spans):
            needed = max(needed, asked.min() - max(filter(None, spans)))
        allowance = max(_SILENCE * link.lag, _NOTABLE_SHARE * (asked.max() - needed))
        if len(events) and events.min() > needed + allowance:
            found["short"] = (
                f"{link.name!r} starts at {time_text(plan, events.min())}, but the features look "
                f"back to {time_text(plan, needed)}. Give its earlier rows too."
            )
        return found
