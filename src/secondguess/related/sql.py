"""The SQL that defines each feature, for DuckDB.

It reads ``main`` and a ``link_N`` for each link, whose columns go by number: keys, times in ticks,
and fields. ``script.py`` makes those from the user's own tables, and ``joins.py`` from cells.

No main row is paired with its events, which would take a busy key quadratic time. A key's time is
cut wherever a window starts or ends, events are totalled between cuts, and windows add the totals.
Numbers are added as whole multiples of a decimal, so the order of rows changes no sum.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from secondguess.io.feature_plan import Feature, FeaturePlan, Field, Link, Route

OTHER = "(other)"
_SCALE_DIGITS = 6
# A row's weight while it is within so many windows, and then for ever. Steps keep the sums exact.
FADING = ((1, 1), (2, 1 / 2), (4, 1 / 8), (None, 1 / 512))


class Source(NamedTuple):
    """What the features of one query share."""

    route: Route
    same: Field | None
    delay: int


def by_source(features: Sequence[Feature]) -> dict[Source, list[Feature]]:
    found: dict[Source, list[Feature]] = {}
    for feature in features:
        found.setdefault(Source(feature.route, feature.same, feature.delay), []).append(feature)
    return found


def literal(text: str) -> str:
    return " || chr(0) || ".join("'" + x.replace("'", "''") + "'" for x in text.split("\0"))


@dataclass
class Names:
    """What the tables' columns are called in SQL, where no name of the user's is needed."""

    plan: FeaturePlan
    fields: dict[Field, str] = field(default_factory=dict)

    def of(self, field: Field) -> str:
        return self.fields.setdefault(field, f"{field.kind}_{len(self.fields)}")

    def read(self, route: Route) -> list[tuple[Field, str]]:
        """A table's times and fields. A date that has ``days`` also has a column NAME_end."""
        times = [(x.time, f"time_{at}") for at, x in enumerate(self.plan.links) if x.time]
        return [(x, name) for x, name in (*times, *self.fields.items()) if x.route == route]

    def in_main(self, field: Field) -> str:
        return self.of(Field((), field.column, "category"))

    def number(self, link: Link) -> int:
        return [x.route for x in self.plan.links].index(link.route)

    def joined(self, links: Sequence[Link]) -> str:
        return "".join(f" LEFT JOIN link_{n} ON on_{n} = key_{n}" for n in map(self.number, links))


def _last_unseen(date: Field, name: str, wait: int) -> str:
    """The last moment before a row is seen. A bare date is seen once its day is over."""
    return f"greatest({name}_end, {name} + {wait})" if date.days else f"{name} + {wait}"


class Query:
    """``asked`` selects the main rows, and ``statement`` gives ``row`` and their features.

    The first link with many rows a key is the ``root``. Lookups before it lead to its key.
    """

    def __init__(self, names: Names, source: Source, features: Sequence[Feature]) -> None:
        self._names, self._plan, self._source = names, names.plan, source
        chain = self._plan.chain(source.route)
        self._many = [] if chain[-1].is_lookup else [x for x in chain if not x.is_lookup]
        self._is_timed = self._plan.is_timed(source.route)
        is_late = source.delay or any(x.time and x.time.days for x in chain)
        self._happened = "happened" if is_late else "t"
        self._key = "k, s" if source.same else "k"
        # Expressions and their aliases: of single events, of spans, of windows, of the last time.
        self._events: dict[str, str] = {}
        self._spans: dict[str, str] = {}
        self._totals: dict[str, str] = {}
        self._lasts: dict[str, str] = {}
        self._windows = {0}
        self.root = self._many[0] if self._many else None
        self.columns = [self._column(feature) for feature in features]
        fields = dict.fromkeys(x for feature in features for x in feature.fields)
        self._fields = [*map(names.of, fields), *(f"{names.of(x)}_end" for x in fields if x.days)]
        if self.root is None:
            selected, before = ", ".join(self._fields), chain
        else:
            selected = f"on_{names.number(self.root)} AS k"
            selected += f", {names.in_main(source.same)} AS s" if source.same else ""
            before = chain[: len(self.root.route) - 1]
        self.asked = f"SELECT row, t, {selected} FROM main{names.joined(before)}"

    def statement(self, aliases: Sequence[str]) -> str:
        columns = ",\n  ".join(f"{x} AS {y}" for x, y in zip(self.columns, aliases, strict=True))
        if self.root is None:
            return f"SELECT row,\n  {columns}\nFROM asked"
        key, steps = self._key, {"events": self._joined_events()}
        known = f"{key.replace(',', ' IS NOT NULL AND')} IS NOT NULL"
        if self._is_timed:
            steps |= self._timed_steps(known := f"{known} AND t IS NOT NULL")
            joins = f"totals USING ({key}, t)"
            joins += f" LEFT JOIN lasts USING ({key}, latest)" * bool(self._lasts)
        else:
            steps["totals"] = f"SELECT {key}{_listed(self._totals)} FROM events GROUP BY {key}"
            joins = f"totals USING ({key})"
        named = ",\n".join(f"{name} AS ({step})" for name, step in steps.items())
        return f"WITH {named}\nSELECT row,\n  {columns}\nFROM asked LEFT JOIN {joins} WHERE {known}"

    def _joined_events(self) -> str:
        """An event is seen once it, and every row on the way to it, has happened."""
        names, reached, is_timed = self._names, "", False
        for link, after in zip(self._many, [*self._many[1:], None], strict=True):
            n, times, raw = names.number(link), ["since"] * is_timed, ["began"] * is_timed
            table = f"({reached}) JOIN link_{n} ON next = key_{n}" if reached else f"link_{n}"
            table += names.joined(self._plan.lookups(link.route))
            if link.time:
                times.append(_last_unseen(link.time, f"time_{n}", max(self._source.delay - 1, 0)))
                raw.append(f"time_{n}")
                table += f" WHERE time_{n} IS NOT NULL"
            is_timed, key = bool(times), "k" if reached else f"key_{n} AS k"
            time, happened = (f"greatest({', '.join(x)})" if x else "NULL" for x in (times, raw))
            if after is not None:
                following = f"on_{names.number(after)} AS next, min({time}) AS since"
                following += f", min({happened}) AS began"
                reached = f"SELECT {key}, {following} FROM {table} GROUP BY 1, 2"
        same = f", {names.of(self._source.same)} AS s" if self._source.same else ""
        fields = "".join(f", {name}" for name in self._fields)
        return f"SELECT {key}{same}, {time} AS t, {happened} AS happened{fields} FROM {table}"

    def _timed_steps(self, known: str) -> dict[str, str]:
        key, equal = self._key, " AND ".join(f"e.{x} = c.{x}" for x in self._key.split(", "))
        lengths = ", ".join(map(str, sorted(self._windows)))
        steps = {
            "moments": f"SELECT DISTINCT {key}, t, true AS is_asked FROM asked WHERE {known}",
            "cuts": f"SELECT DISTINCT {key}, t - w AS cut FROM moments, unnest([{lengths}]) u(w)",
            "spans": (
                f"SELECT e.{key.replace(' ', ' e.')}, cut{_listed(self._spans)} "
                f"FROM (SELECT *{_listed(self._events)} FROM events) e "
                f"ASOF JOIN cuts c ON {equal} AND e.t < c.cut GROUP BY ALL"
            ),
            "totals": (
                f"SELECT {key}, t{_listed(self._totals)} FROM moments "
                f"FULL JOIN (SELECT *, cut AS t FROM spans) USING ({key}, t) QUALIFY is_asked"
            ),
        }
        if self._lasts:
            steps["lasts"] = (
                f"SELECT {key}, latest{_listed(self._lasts)} FROM (SELECT *, t AS latest FROM "
                f"events) SEMI JOIN totals USING ({key}, latest) GROUP BY ALL"
            )
        return steps

    def _total(self, function: str, of: str, window: int | None, *, before: bool = False) -> str:
        """Of the events in the window, or of those ``before`` it."""
        if not self._is_timed:
            return _alias(self._totals, f"{function}({of})", "total")
        span = _alias(self._spans, f"{function}({of})", "span")
        start, end = "UNBOUNDED PRECEDING", "CURRENT ROW"
        if window is not None:
            self._windows.add(window)
            start, end = (
                (start, f"{window} PRECEDING") if before else (f"{window - 1} PRECEDING", end)
            )
        frame = f"ROWS {start}" if window is None else f"RANGE BETWEEN {start} AND {end}"
        total = f"sum({span}::DOUBLE)" if function == "count" else f"{function}({span})"
        total += f" OVER (PARTITION BY {self._key} ORDER BY t {frame})"
        if (function, of, window) == ("max", "t", None):
            return self._totals.setdefault(total, "latest")
        return _alias(self._totals, total, "total")

    def _column(self, feature: Feature) -> str:
        value = self._value(feature)
        if feature.of is None or feature.of.kind == "number" or feature.statistic == "distinct":
            return f"({value})::DOUBLE"
        if feature.of.kind == "date":
            return value
        values = ", ".join(map(literal, feature.of.values))
        return f"if({value} IN ({values}) OR {value} IS NULL, {value}, {literal(OTHER)})"

    def _value(self, feature: Feature) -> str:
        statistic, window, unit = feature.statistic, feature.window, self._plan.unit
        x = self._names.of(feature.of) if feature.of else "1"
        scale = f"1e{feature.of.digits if feature.of else 0}"

        def chosen(of: str) -> str:
            if feature.where is None:
                return of
            return (
                f"if({self._names.of(feature.where)} = {literal(feature.value or '')}, {of}, NULL)"
            )

        def count(of: str = x, window: int | None = window) -> str:
            return f"coalesce({self._total('count', chosen(of), window)}, 0)"

        def added(of: str = x, scale: str = scale, window: int | None = window) -> str:
            return f"{self._total('sum', chosen(f'round({of} * {scale})'), window)} / {scale}"

        def mean(window: int | None = window) -> str:
            return f"{added(window=window)} / nullif({count(window=window)}, 0)"

        def faded(total: Callable[..., str]) -> str:
            spans = [times and window and times * window for times, _ in FADING]
            weights = [weight for _, weight in FADING]
            steps = zip(spans, weights, [*weights[1:], 0], strict=True)
            parts = (f"coalesce({total(window=w)}, 0) * {a - b}::DOUBLE" for w, a, b in steps)
            return f"({' + '.join(parts)})"

        def extreme(function: str, of: str = self._happened) -> str:
            return self._total(function, chosen(of), window)

        def since(function: str) -> str:
            return f"(t - {extreme(function)}) / {unit}"

        def interval() -> str:
            times = count("DISTINCT t")
            return f"({extreme('max')} - {extreme('min')}) / {unit} / nullif({times} - 1, 0)"

        match statistic, feature.of, feature.other:
            case "value", Field(kind="date"), _:
                return f"make_timestamp({x})"
            case "value", _, _:
                return x
            case "age", Field() as date, _:
                has_come = f"{_last_unseen(date, x, 0)} + {feature.delay} < t"
                return f"if({has_come}, (t - {x}) / {unit}, NULL)"
            case "count", _, _:
                return count()
            case "share", _, _:
                return f"{count()} / nullif({self._total('count', '1', window)}, 0)"
            case "times", _, _:
                return count("DISTINCT t")
            case "since last" | "since first", _, _:
                return since("max" if statistic == "since last" else "min")
            case "interval", _, _:
                return interval()
            case "rate", _, _:
                # One more span keeps a key's first row from looking like a flood.
                return f"{count('DISTINCT t')} / ({since('min')} * {unit} / {feature.longer} + 1)"
            case "overdue", _, _:
                return f"{since('max')} / ({interval()})"
            case "sum", Field(digits=digits), Field() as other:
                scale = f"1e{max(digits + other.digits - _SCALE_DIGITS, 0)}"
                return f"coalesce({added(f'{x} * {self._names.of(other)}', scale)}, 0)"
            case "sum", _, _:
                return f"coalesce({added()}, 0)"
            case "ratio", _, Field() as other:
                below = added(self._names.of(other), f"1e{other.digits}")
                return f"{added()} / nullif({below}, 0)"
            case "mean", _, _:
                return mean()
            case "recent count", _, _:
                return faded(count)
            case "recent times", _, _:
                return faded(partial(count, "DISTINCT t"))
            case "recent sum", _, _:
                return faded(added)
            case "recent mean", _, _:
                return f"{faded(added)} / nullif({faded(count)}, 0)"
            case "min" | "max", _, _:
                return extreme(statistic, x)
            case "trend", None, _:
                return f"{count()} / nullif({count(window=feature.longer)}, 0)"
            case "trend", _, _:
                return f"{mean()} - {mean(feature.longer)}"
            case "last", Field(kind=kind), _:
                # Rows that tie for the last time all have a say, whatever their order.
                self._total("max", "t", None)
                last = f"sum(round({x} * {scale})) / {scale} / count({x})"
                return _alias(self._lasts, last if kind == "number" else f"min({x})", "last")
            case "at greatest", _, Field() as other:
                by = f"coalesce({self._names.of(other)}, '-inf'::DOUBLE)"
                return f"{extreme('arg_max', f'{x}, ({by}, {x})')}"
            case "distinct", _, _:
                return self._distinct(x, window)
        raise ValueError(f"There is no statistic {statistic!r}.")

    def _distinct(self, x: str, window: int | None) -> str:
        """A value is in a window from the start of a run of it until the run's end has left."""
        if not self._is_timed:
            return f"coalesce({self._total('count', f'DISTINCT {x}', None)}, 0)"

        def ends(neighbour: str, before: bool) -> str:
            apart = f"abs(t - {neighbour}(t) OVER (PARTITION BY {self._key}, {x} ORDER BY t))"
            apart = _alias(self._events, apart, "apart")
            is_end = f"{apart} IS NULL" + f" OR {apart} >= {window}" * (window is not None)
            flag = f"if({is_end}, {x}, NULL)"
            total = self._total("count", flag, window if before else None, before=before)
            return f"coalesce({total}, 0)"

        return ends("lag", False) + ("" if window is None else f" - {ends('lead', True)}")


def _alias(known: dict[str, str], expression: str, noun: str) -> str:
    return known.setdefault(expression, f"{noun}_{len(known)}")


def _listed(aliases: dict[str, str]) -> str:
    return "".join(f",\n  {expression} AS {alias}" for expression, alias in aliases.items())
