"""The plan of a model's features from related tables: how those link, and what is worked out.

It is part of the signature, so it holds no row, no rare value and no address of any table.
Times and spans are whole ticks: microseconds, or parts of a numeric time's unit.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self, TypeAlias, get_args

from secondguess.io.settings import Conventions
from secondguess.runtime.errors import DataError, counted, listing
from secondguess.table.schema import LabelIndex, Schema

# The names of the links that lead from the main table to another. The main table's is empty.
Route: TypeAlias = tuple[str, ...]

Use: TypeAlias = Literal["number", "category", "date"]

SECOND = 10**6
MINUTE, HOUR, DAY, YEAR = (x * SECOND for x in (60, 3600, 86_400, 365 * 86_400))


def route_name(route: Route) -> str:
    return " > ".join(route)


def _are(kind: type, *values: object) -> bool:
    """Parts of a plan are written into SQL, so a model file must give each its own type."""
    return all(type(x) is kind for x in values)


def _are_names(*lists: tuple[str, ...]) -> bool:
    return _are(tuple, *lists) and all(_are(str, *names) for names in lists)


def _given(*values: object) -> list[Any]:
    return [x for x in values if x is not None]


@dataclass(frozen=True)
class Field:
    """A related table's column, in one of its uses.

    Numbers are added to ``digits`` decimals. ``values`` are the categories that are common enough
    to be named. A date at midnight in the zone ``days`` stands for that whole day.
    """

    route: Route
    column: str
    kind: Use
    digits: int = 0
    values: tuple[str, ...] = field(default=(), compare=False)
    days: str | None = None

    def _is_sound(self) -> bool:
        is_named = _are_names(self.route, self.values, (self.column, *_given(self.days)))
        return is_named and self.kind in get_args(Use) and _are(int, self.digits)


@dataclass(frozen=True)
class Link:
    """The parent's columns ``on`` match this table's ``keys``. A lookup has one row a key.

    ``time`` is a column of this table or of one of its lookups. ``columns`` and
    ``conventions`` say how to read it again.

    In training, ``matched`` of the parent's rows had a match, the table began at ``start``, and
    its latest row was at most ``lag`` old at a main row's time.
    """

    route: Route
    on: tuple[str, ...]
    keys: tuple[str, ...]
    is_lookup: bool
    time: Field | None = None
    columns: Schema = field(default_factory=lambda: Schema(()))
    conventions: Conventions = field(default_factory=Conventions)
    matched: float = 1.0
    start: int | None = None
    lag: int | None = None

    @property
    def name(self) -> str:
        return route_name(self.route)

    def _is_sound(self) -> bool:
        return (
            _are_names(self.route, self.on, self.keys)
            and len(self.on) == len(self.keys) > 0
            and _are(Field, *_given(self.time))
            and _are(Schema, self.columns)
            and _are(Conventions, self.conventions)
            and _are(int, *_given(self.start, self.lag))
            and 0 <= self.matched <= 1
        )


@dataclass(frozen=True)
class Feature:
    """A statistic of the rows that a link leads to. ``related/sql.py`` defines each.

    It takes the rows of the last ``window``, or else all; only those where ``where`` has this
    ``value``; and only those that agree with the main row in the column ``same``. A trend compares
    its window with a ``longer`` one, and a rate is per that span. Past targets count only after a
    ``delay``.
    """

    route: Route
    statistic: str
    of: Field | None = None
    other: Field | None = None
    window: int | None = None
    longer: int | None = None
    where: Field | None = None
    value: str | None = None
    same: Field | None = None
    delay: int = 0
    name: str = field(default="", compare=False)

    @property
    def fields(self) -> list[Field]:
        return [x for x in (self.of, self.other, self.where, self.same) if x is not None]

    def _is_sound(self) -> bool:
        return (
            _are_names(self.route)
            and _are(str, self.statistic, self.name, *_given(self.value))
            and _are(int, self.delay, *_given(self.window, self.longer))
            and _are(Field, *self.fields)
        )


@dataclass(frozen=True)
class FeaturePlan:
    """``time`` is the main table's column, which has dates if ``is_dated``.

    A second, or one of a numeric time, has ``ticks``. Features give spans in steps of ``unit``.
    ``zone`` is where the dates that have none are from, if the user said.
    """

    links: tuple[Link, ...]
    features: tuple[Feature, ...] = ()
    time: str | None = None
    is_dated: bool = True
    ticks: int = SECOND
    unit: int = DAY
    zone: str | None = None

    @property
    def names(self) -> list[str]:
        return [feature.name for feature in self.features]

    @property
    def main_columns(self) -> list[str]:
        """Those that the features are worked out from."""
        keys = [name for link in self.children(()) for name in link.on]
        shared = [x.same.column for x in self.features if x.same]
        return list(dict.fromkeys([*keys, *shared, *filter(None, [self.time])]))

    def _is_sound(self) -> bool:
        if not (_are(Link, *self.links) and _are(Feature, *self.features)):
            return False
        routes = {link.route for link in self.links}
        used = [x.route for x in self.features]
        used += [x.route for feature in self.features for x in feature.fields]
        used += [link.time.route for link in self.links if link.time]
        return (
            routes.issuperset([*used, *(route[:-1] for route in routes if route[1:])])
            and () not in routes
            and _are(str, *_given(self.time, self.zone))
            and _are(int, self.ticks, self.unit)
            and min(self.ticks, self.unit) > 0
        )

    def link(self, route: Route) -> Link:
        return next(link for link in self.links if link.route == route)

    def chain(self, route: Route) -> list[Link]:
        """From the main table to this one."""
        return [self.link(route[: depth + 1]) for depth in range(len(route))]

    def children(self, route: Route) -> list[Link]:
        return [link for link in self.links if link.route[:-1] == route]

    def lookups(self, route: Route) -> list[Link]:
        """Those whose columns are as good as this table's own, each after its parent."""
        near = (link for link in self.children(route) if link.is_lookup)
        return [link for child in near for link in (child, *self.lookups(child.route))]

    def is_timed(self, route: Route) -> bool:
        return any(link.time for link in self.chain(route))

    def only(self, names: Collection[str]) -> Self:
        """With these features, and no link, column or time that they do without."""
        features = tuple(feature for feature in self.features if feature.name in names)
        fields = [field for feature in features for field in feature.fields]
        times = [x.time for feature in features for x in self.chain(feature.route) if x.time]
        ends = [x.route for x in features] + [x.route for x in (*fields, *times)]
        links = [x for x in self.links if any(end[: len(x.route)] == x.route for end in ends)]
        used = {(x.route, x.column) for x in (*fields, *times)}
        used |= {(x.route, name) for x in links for name in x.keys}
        used |= {(x.route[:-1], name) for x in links for name in x.on}
        for at, link in enumerate(links):
            columns = tuple(x for x in link.columns if (link.route, x.name) in used)
            links[at] = replace(link, columns=Schema(columns))
        needs_time = times or any(feature.statistic == "age" for feature in features)
        time = self.time if needs_time else None
        return replace(self, links=tuple(links), features=features, time=time)

    def require_features(self, taken: Collection[str], columns: Sequence[object]) -> None:
        """Without the related tables, rows must bring the features that the model takes."""
        index = LabelIndex(columns)
        if missing := [x for x in self.names if x in taken and index.find(x) < 0]:
            tables = list(dict.fromkeys(link.route[-1] for link in self.only(missing).links))
            raise DataError(
                f"The rows lack {counted(len(missing), 'feature')} that the model takes from the "
                f"related {'tables' if tables[1:] else 'table'} {listing(tables)}, such as "
                f"{missing[0]!r}. Give {'those' if tables[1:] else 'that'} with --related, as in "
                "training, or give rows that the features command has written."
            )
