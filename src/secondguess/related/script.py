"""The features as one SQL statement on the user's own tables."""

from collections.abc import Sequence

import numpy as np

from secondguess.io.databases.sqlite import quoted
from secondguess.io.feature_plan import DAY, FeaturePlan, Route, route_name
from secondguess.related.sql import Names, Query, by_source, literal
from secondguess.related.zones import on_wall


def script(plan: FeaturePlan) -> str:
    """One statement on the user's tables: ``rows``, and each related one under its link's name."""
    names, steps, selected = Names(plan), [], dict[str, str]()
    for at, (source, features) in enumerate(by_source(plan.features).items()):
        query = Query(names, source, features)
        statement = query.statement([quoted(feature.name) for feature in features])
        steps.append(f"part_{at} AS (WITH asked AS ({query.asked}) FROM (\n{statement}))")
        selected |= {x.name: f"part_{at}.{quoted(x.name)}" for x in features}
    tables = [
        'numbered AS MATERIALIZED (SELECT row_number() OVER () AS _row_, * FROM "rows")',
        f"main AS (SELECT _row_ AS row, {_prepared(names, ())} FROM numbered)",
        *(
            f"link_{at} AS (SELECT {'DISTINCT ' * link.is_lookup}{_prepared(names, link.route)} "
            f"FROM main.{quoted(_table_name(plan, link.route))})"
            for at, link in enumerate(plan.links)
        ),
    ]
    joins = "".join(f"\nLEFT JOIN part_{at} ON part_{at}.row = _row_" for at in range(len(steps)))
    columns = "".join(f",\n  {selected[name]}" for name in plan.names)
    ending = f"SELECT numbered.* EXCLUDE (_row_){columns}\nFROM numbered{joins}\nORDER BY _row_;\n"
    return "WITH\n" + ",\n".join([*tables, *steps]) + "\n" + ending


def _table_name(plan: FeaturePlan, route: Route) -> str:
    """A link's own name, unless another has it too."""
    is_shared = sum(link.route[-1] == route[-1] for link in plan.links) > 1
    return route_name(route) if is_shared else route[-1]


def _prepared(names: Names, route: Route) -> str:
    """A table's columns as the queries read them."""
    plan = names.plan

    def label(column: str) -> str:
        text = f"nullif(trim({quoted(column)}::VARCHAR), '')"
        return rf"regexp_replace({text}, '^(-?(?:0|[1-9]\d*))\.0*$| 00:00:00$', '\1')"

    def ticks(column: str, is_dated: bool = plan.is_dated) -> str:
        cells = quoted(column)
        if not is_dated:
            return f"round({cells}::DECIMAL(38, 9) * {plan.ticks})::BIGINT"
        if plan.zone is None:
            return f"epoch_us({cells})"
        placed = _instant(f"{cells}::TIMESTAMP", plan.zone)
        return f"if(typeof({cells}) LIKE '%TIME ZONE', epoch_us({cells}), {placed})"

    def key(columns: Sequence[str]) -> str:
        return " || chr(31) || ".join(map(label, columns))

    if route:
        columns = [f"{key(plan.link(route).keys)} AS key_{names.number(plan.link(route))}"]
    else:
        columns = [f"{ticks(plan.time) if plan.time else 'NULL::BIGINT'} AS t"]
    columns += [f"{key(x.on)} AS on_{names.number(x)}" for x in plan.children(route)]
    for field, name in names.read(route):
        if field.kind == "date":
            cells = ticks(field.column, plan.is_dated or name in names.fields.values())
            columns += [f"{_day_end(cells, field.days)} AS {name}_end"] if field.days else []
        else:
            is_number = field.kind == "number"
            cells = f"{quoted(field.column)}::DOUBLE" if is_number else label(field.column)
        columns.append(f"{cells} AS {name}")
    return ",\n  ".join(columns)


def _instant(shown: str, zone: str) -> str:
    """The ticks of a time on this zone's clock. DuckDB knows no offset by name."""
    if zone.startswith("UTC"):
        return f"epoch_us({shown}) - {_offset(zone)}"
    return f"epoch_us(timezone({literal(zone)}, {shown}))"


def _day_end(ticks: str, zone: str) -> str:
    """As ``zones.day_ends``."""
    shown = f"timezone({literal(zone)}, timezone('UTC', make_timestamp({ticks})))"
    if zone.startswith("UTC"):
        shown = f"make_timestamp({ticks} + {_offset(zone)})"
    end = _instant(f"{shown} + INTERVAL 1 DAY", zone)
    return f"if(epoch_us({shown}) % {DAY} = 0, {end} - 1, {ticks})"


def _offset(zone: str) -> int:
    return int(on_wall(np.zeros(1, np.int64), zone)[0])
