"""The features worth trying: a few of each column at first, then every way with the best."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import combinations, pairwise, permutations
from typing import Any

from secondguess.io.feature_plan import DAY, HOUR, MINUTE, SECOND, Feature, Field, Route
from secondguess.related.clocks import age_of
from secondguess.related.columns import find_rhythm, usable_fields
from secondguess.related.joins import Joins
from secondguess.related.naming import feature_name
from secondguess.table.split_keys import is_among

_MOST_SHARED = 2
# How many of each that did best in the first round are tried in every way in the second.
_BEST_NUMBERS, _BEST_CATEGORIES, _BEST_VALUES, _BEST_PAIRED = 6, 2, 6, 3
_MOST_SHARES = 40


class Candidates:
    """``is_barred`` tells which columns not to use, and ``delays`` which are known only later.

    Features that have a ``dropped`` name are ``left_out``.
    """

    def __init__(
        self,
        joins: Joins,
        is_barred: Callable[[Route, str], bool],
        delays: Mapping[tuple[Route, str], int],
        dropped: Sequence[str] = (),
    ) -> None:
        self._joins, self._delays, self._dropped = joins, delays, dropped
        self.left_out: list[str] = []
        links = joins.plan.links
        self._fields = {x.route: list(usable_fields(joins, x, is_barred)) for x in links}
        self._rhythms = {x.route: find_rhythm(joins, x) for x in links if not x.is_lookup}
        shortest = min((x.windows[0] for x in self._rhythms.values() if x.windows), default=DAY)
        if joins.plan.is_dated:
            unit = next(x for x in (DAY, HOUR, MINUTE, SECOND) if x <= shortest)
            joins.plan = replace(joins.plan, unit=unit)

    def first(self) -> list[Feature]:
        """A few of each column, the plainest first, so that any budget can cut the list short."""
        plan, ranked = self._joins.plan, list[tuple[float, Feature]]()
        for link in plan.links:
            if not link.is_lookup:
                ranked += self._of_rows(link.route)
            elif all(x.is_lookup for x in plan.chain(link.route)):
                for at, field in enumerate(self._fields[link.route]):
                    if field.kind == "date" and plan.time is not None and plan.is_dated:
                        ranked.append((1 + at / 1000, age_of(self._joins, field)))
                    elif field.kind != "category" or (field.values and not self._is_number(field)):
                        ranked.append((1 + at / 1000, Feature(link.route, "value", field)))
        return self._named([feature for _, feature in sorted(ranked, key=lambda x: x[0])])

    def _of_rows(self, route: Route) -> Iterator[tuple[float, Feature]]:
        """Each after its rank. Those of one rank take turns among the links."""
        rhythm, fields = self._rhythms[route], self._columns(route)
        windows, numbers = rhythm.windows, [x for x in fields if x.kind == "number"]
        recent = windows[min(1, len(windows) - 1)] if windows else None

        def each(rank: int, statistic: str, **options: Any) -> Iterator[tuple[float, Feature]]:
            for at, field in enumerate(numbers):
                yield rank + at / 1000, Feature(route, statistic, field, **options)

        for window in (None, *windows):
            yield 2 * (window not in (None, recent)), Feature(route, "count", window=window)
            if rhythm.has_ties:
                yield 3, Feature(route, "times", window=window)
        yield from each(1, "mean")
        yield from each(2, "sum", window=recent)
        if windows:
            yield 0, Feature(route, "since last")
            yield from ((2, Feature(route, x)) for x in ("since first", "interval", "overdue"))
            yield from each(2, "last")
            yield from each(2, "recent mean", window=recent)
            yield 2, Feature(route, "rate", longer=recent)
            for statistic in ("recent count", "recent times")[: 1 + rhythm.has_ties]:
                yield from ((3, Feature(route, statistic, window=x)) for x in windows[:3])
            for window, longer in pairwise((*windows, None)):
                yield 5, Feature(route, "trend", window=window, longer=longer)
        else:
            yield from each(3, "min")
        yield from each(6 if windows else 2, "max")
        for field in (x for x in fields if x.kind == "category"):
            if not self._is_number(field):
                yield 3, Feature(route, "distinct", field)
                if field.values and windows:
                    yield 3, Feature(route, "last", field)
                elif field.values and numbers:
                    yield 3, Feature(route, "at greatest", field, numbers[0])
            is_flag = len(field.values) <= 2 and self._is_number(field)
            for at, value in enumerate(() if is_flag else field.values[:_MOST_SHARES]):
                yield 2 + at / 3, Feature(route, "share", where=field, value=value)
        for same in self._shared(route):
            yield 3, Feature(route, "count", same=same)
            yield from [(4, Feature(route, "since last", same=same))] * bool(windows)
            yield from each(7, "mean", same=same)

    def second(self, worth: Mapping[Feature, float]) -> list[Feature]:
        """Every way with the columns and values that were worth most, the best first."""
        columns: dict[tuple[Route, Field], float] = {}
        values: dict[tuple[Route, Field, str | None], float] = {}
        for x, gain in worth.items():
            if x.route in self._rhythms and x.of and gain > 0:
                columns[x.route, x.of] = columns.get((x.route, x.of), 0) + gain
            elif x.where and gain > 0:
                values[x.route, x.where, x.value] = gain
        best = sorted(columns, key=lambda x: -columns[x])
        numbers = [x for x in best if x[1].kind == "number"]
        found = [y for x in numbers[:_BEST_NUMBERS] for y in self._of_number(*x)]
        for route, field in [x for x in best if x[1].kind == "category"][:_BEST_CATEGORIES]:
            windows = self._rhythms[route].windows
            found += [Feature(route, "distinct", field, window=x) for x in windows]
        for route, where, value in sorted(values, key=lambda x: -values[x])[:_BEST_VALUES]:
            amounts = [x for at, x in numbers if at == route][:2]
            found += self._of_value(Feature(route, "count", where=where, value=value), amounts)
        for route, rhythm in self._rhythms.items():
            paired = [x for at, x in numbers[: 2 * _BEST_NUMBERS] if at == route][:_BEST_PAIRED]
            for window in (None, *rhythm.windows[1:3]):
                found += [Feature(route, "sum", *x, window) for x in combinations(paired, 2)]
                found += [Feature(route, "ratio", *x, window) for x in permutations(paired, 2)]
        return [x for x in self._named(found) if x not in worth]

    def _of_number(self, route: Route, field: Field) -> Iterator[Feature]:
        windows = self._rhythms[route].windows
        for window in (None, *windows):
            for statistic in ("sum", "mean", "max", "min"):
                yield Feature(route, statistic, field, window=window)
        for window in windows[:3]:
            yield from (
                Feature(route, x, field, window=window) for x in ("recent mean", "recent sum")
            )
        for window, longer in pairwise((*windows, None)):
            yield Feature(route, "trend", field, window=window, longer=longer)

    def _of_value(self, count: Feature, amounts: Sequence[Field]) -> Iterator[Feature]:
        windows = self._rhythms[count.route].windows
        yield from [replace(count, statistic="since last")] * bool(windows)
        for window in (None, *windows):
            yield replace(count, window=window)
            yield replace(count, statistic="share", window=window)
            for amount in (x for x in amounts if count.where and x.column != count.where.column):
                for statistic in ("sum",) if window else ("sum", "max"):
                    yield replace(count, statistic=statistic, of=amount, window=window)

    def _columns(self, route: Route) -> list[Field]:
        """A second date of an event, such as when it was refunded, may lie in the future."""
        routes = [route, *(link.route for link in self._joins.plan.lookups(route))]
        return [x for at in routes for x in self._fields[at] if x.kind != "date"]

    def _is_number(self, field: Field) -> bool:
        return any(
            x.kind == "number" and x.column == field.column for x in self._fields[field.route]
        )

    def _shared(self, route: Route) -> list[Field]:
        """Categories that the main table has too, as a race has its circuit."""
        main, on = self._joins.tables[()], self._joins.plan.link(route[:1]).on
        shared = [
            field
            for field in self._columns(route)
            if field.kind == "category"
            and is_among(field.column, main.names)
            and not (self._is_number(field) or is_among(field.column, on))
        ]
        return shared[:_MOST_SHARED]

    def _named(self, features: Sequence[Feature]) -> list[Feature]:
        named: dict[str, Feature] = {}
        for feature in features:
            delays = [self._delays.get((x.route, x.column), 0) for x in feature.fields]
            delayed = replace(feature, delay=max([feature.delay, *delays]))
            name = feature_name(self._joins.plan, delayed)
            named.setdefault(name.casefold(), replace(delayed, name=name))
        self.left_out += [x.name for x in named.values() if is_among(x.name, self._dropped)]
        return [x for x in named.values() if x.name not in self.left_out]
