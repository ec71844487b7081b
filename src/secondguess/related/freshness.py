"""Related tables beside those of training: gone stale, cut short, or matching fewer rows."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from secondguess.io.feature_plan import Feature, FeaturePlan, Link, Route
from secondguess.related.checks import no_match
from secondguess.related.joins import Joins
from secondguess.related.naming import span_text, time_text
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError

# A few new customers may well have no match. This many keys that should have one cannot all be new.
_SURE_KEYS = 20
# A table is stale for a row if it has been silent this many times as long as ever in training.
_SILENCE = 2
_NOTABLE_SHARE = 0.05
_FALL_IN_MATCHES = 0.25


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
        self._times.append(joins.known_times(joins.main_time))
        self.n_untimed += len(joins.tables[()]) - len(self._times[-1]) if self.plan.time else 0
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
        events, found = self._joins.known_times(link.time), {}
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
