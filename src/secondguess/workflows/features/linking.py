"""Linking the training rows, and what of the related tables they may use, and from when.

The main table's own history holds its targets, which are known only later.
"""

from collections.abc import Callable, Sequence
from typing import Any

from secondguess.evaluation.experiments.problem import UsableRows
from secondguess.evaluation.split_checks.gap import find_gap
from secondguess.io.batches import Reading
from secondguess.io.datasets import Dataset, Input
from secondguess.io.feature_plan import FeaturePlan, Link, Route, route_name
from secondguess.related.candidates import Candidates
from secondguess.related.cells import Cells
from secondguess.related.declaring import Related
from secondguess.related.history import copy_of_target
from secondguess.related.joins import Joins
from secondguess.related.linking import link_tables
from secondguess.related.naming import span_text
from secondguess.related.tables import RelatedTables
from secondguess.runtime.errors import (
    OptionError,
    notice,
    suggestion,
)
from secondguess.table.split_keys import is_among


def link_main(table: Input, data: Dataset, related: RelatedTables) -> tuple[Joins, list[Route]]:
    """The joins, and the routes of those tables that are the main table's own history."""
    kept = data.frame.iloc[:, :0] if data.kept is None else data.kept
    tables, declared = related.read(), dict(related.declared)
    target, own = getattr(data.y, "name", None), []
    keys = related.keys_of(())
    if is_among(target, keys) and not is_among(target, list(data.X)):
        raise OptionError(f"{target!r} is the target, so it cannot be a related table's key.")
    # Neither the target nor a dropped column may pick out related rows.
    known = [x for x in data.frame if x in data.X or is_among(x, [*keys, related.time])]
    rows = Reading(data.frame[known], None, data.signature.conventions, kept)
    main = Cells.of(table.name, [rows], keys)
    for route, cells in tables.items():
        shared = [name for name in data.X if is_among(name, cells.names)]
        is_alike = len(shared) > data.X.shape[1] / 2 or is_among(related.time, cells.names)
        if is_alike and is_among(target, cells.names):
            own.append(route)
            if (link := declared[route]).time is None and is_among(related.time, cells.names):
                declared[route] = Related(link.table, link.on, time=related.time, zone=link.zone)
    return link_tables(declared, {(): main, **tables}, related.time), own


def usable_candidates(
    joins: Joins, own: list[Route], sample: UsableRows, data: Dataset, drop: tuple[Any, ...]
) -> Candidates:
    """The main table's history gives its targets only once they are known."""
    plan, target, untimed = joins.plan, sample.examples.target.name, []
    delays: dict[tuple[Route, str], int] = {}
    targets = {route: joins.tables[route].find([target])[0] for route in own}
    for link in plan.children(()):
        # Without a gap, a timed table's rows are known at their time, as it says.
        is_doubtful = sample.keys.gap is not None or not link.time or not hasattr(data.y, "name")
        if link.route not in own and is_doubtful:
            copy = copy_of_target(joins, link, sample.rows, sample.examples)
            targets |= {link.route: copy} if copy else {}
    for route, column in targets.items():
        link, names = plan.link(route), joins.tables[route].names
        if not plan.is_timed(route):
            untimed += _column_names(route, column)
            notice(f"{link.name!r} has the target but no time, so {column!r} is not used there.")
        elif not _says_when_known(plan, link, names):
            # What a main row does not know of itself may be an outcome too.
            later = [column, *(x for x in names if not is_among(x, list(data.X)))]
            delays |= dict.fromkeys(((route, x) for x in later), _delay(joins, route, sample))
    own = list(targets)
    return Candidates(joins, barring(own, data, [*drop, *untimed]), delays, list(map(str, drop)))


def _says_when_known(plan: FeaturePlan, link: Link, names: list[str]) -> bool:
    """Whether a history has the main table's time, and yet was linked by another."""
    is_other = link.time is not None and not is_among(link.time.column, [plan.time])
    return is_other and is_among(plan.time, names)


def barring(own: list[Route], data: Dataset, drop: Sequence[Any]) -> Callable[[Route, str], bool]:
    """Which columns not to use. The main table's history has none of its dropped ones."""

    def is_barred(route: Route, column: str) -> bool:
        if route in own and is_among(column, [*drop, data.signature.weight_column]):
            return True
        return any(is_among(name, drop) for name in _column_names(route, column))

    return is_barred


def _column_names(route: Route, column: str) -> list[str]:
    """The ways to name a related table's column, as in "lines: products price"."""
    ends = range(1, len(route) + 1)
    return [f"{route_name(route[:at])}: {' '.join([*route[at:], column])}" for at in ends]


def tell_of_unknown(drop: list[Any], joins: Joins, candidates: Candidates) -> None:
    """A misspelled name would leave in a column that gives the target away."""
    links = joins.plan.links
    columns = [y for x in links for name in x.columns.names for y in _column_names(x.route, name)]
    for name in drop:
        if not is_among(name, [*columns, *candidates.left_out]):
            notice(
                f"Warning: --drop names {name!r}, which is no column of a related table and no "
                f"feature that was tried.{suggestion(name, columns)}"
            )


def _delay(joins: Joins, route: Route, sample: UsableRows) -> int:
    """The gap that was given, or else any that the targets of one key show."""
    plan, gap, link = joins.plan, sample.keys.gap, joins.plan.link(route[:1])
    if gap is not None:
        return round(gap * plan.ticks)
    keys = joins.codes(link)[0][sample.rows] + 1
    delay = round(find_gap(sample.examples, keys, sample.keys.clock) * plan.ticks)
    when = f"after {span_text(plan, delay)}, since nearer ones overlap" if delay else "at once"
    notice(
        f"Past targets in {route_name(route)!r} are taken as known {when}. If they take longer, "
        "give --gap, or the scores will not hold."
    )
    return delay
