"""The related tables of one call: read once, and joined to each batch of main rows."""

import copy
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import pandas as pd

from secondguess.io.batches import Reading, kept_positions
from secondguess.io.databases.addresses import find_database
from secondguess.io.datasets import Input, is_file
from secondguess.io.feature_plan import FeaturePlan, Link, Route, route_name
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.related.cells import Cells
from secondguess.related.declaring import Related, declared_links, declared_zone, walk
from secondguess.related.freshness import Freshness, TableWarning
from secondguess.related.linking import link_again
from secondguess.runtime.errors import (
    DataError,
    OptionError,
    counted,
    listing,
    notice,
    notices_about,
    suggestion,
)
from secondguess.table.join_keys import with_index
from secondguess.table.schema import Schema, find_columns
from secondguess.table.split_keys import is_among, is_name

# A smaller file is read whole, so that all its rows have a say in its columns' kinds.
_LARGE_BYTES = 2**25
NOT_TRAINED_SO = "The model was trained without related tables. Leave out --related."
_OWN_OPTIONS = " A related table takes its options in its own link, beside on."
_FOR_FEATURES = " Features from related tables need each row's key, and the time of its prediction."


class RelatedTables:
    """What ``Input`` takes as ``related``. ``warnings`` are about the rows that were read last.

    ``time`` is the main table's column, for training. A model's plan names its own.
    """

    def __init__(self, related: Any, n_jobs: int | None = None, time: Any = None) -> None:
        self.declared, self.n_jobs = dict(walk(declared_links(related))), n_jobs
        self.time = str(time) if is_name(time) else None
        self.warnings: list[TableWarning] = []
        self._cells: dict[tuple[Route, Schema], Cells] = {}

    @classmethod
    def of(cls, related: Any, n_jobs: int | None = None, time: Any = None) -> Self | None:
        tables = cls(related, n_jobs, time)
        return tables if tables.declared else None

    def for_reference(self) -> Self:
        """The same tables for other main rows, whose warnings are their own."""
        return copy.copy(self)

    def names_feature(self, name: Any) -> bool:
        starts = (f"{route_name(route)}: ".casefold() for route in self.declared)
        return str(name).casefold().startswith(tuple(starts))

    def keys_of(self, route: Route) -> list[str]:
        """The columns by which a table is linked, to its parent and to others, as declared."""
        children = [link for at, link in self.declared.items() if at[:-1] == route]
        onward = [x for link in children for x, _ in link._pairs]
        own = [x for _, x in self.declared[route]._pairs] if route else []
        return list(map(str, [*own, *onward]))

    def read(self) -> dict[Route, Cells]:
        """For training. A table that is linked twice is read once."""
        named = [self.time, *(x.time for x in self.declared.values())]
        times = tuple(x for x in named if isinstance(x, str))
        found: dict[Route, Cells] = {}
        for route, link in self.declared.items():
            twins = [at for at, other in self.declared.items() if _is_same(link, other)]
            keys = [name for at in twins for name in self.keys_of(at)]
            found[route] = found[twins[0]] if twins[0] in found else _read(route, link, times, keys)
        return found

    def joined(
        self,
        read: Callable[[ReadSettings, Signature | None], Iterable[Reading]],
        settings: ReadSettings,
        like: Signature | None,
        name: str,
    ) -> Iterator[Reading]:
        """The main rows that ``read`` gives, each with any features that a model takes."""
        if like is None:
            keys = self.keys_of(())
            ignored = tuple(x for x in settings.ignored if not is_among(x, keys))
            kept = (*settings.keys, *keys, *filter(None, [self.time]))
            yield from read(replace(settings, ignored=ignored, keys=kept), None)
            return
        if like.related is None:
            raise OptionError(NOT_TRAINED_SO)
        plan = like.related.only(like.schema.names)
        plan = replace(plan, zone=declared_zone(self.declared.values()) or plan.zone)
        keys = [name for link in plan.children(()) for name in link.on]
        tables, freshness = self._read_like(plan), Freshness(plan)
        own = tuple(x for x in like.schema if x.name not in plan.names)
        like = replace(like, schema=replace(like.schema, columns=own))
        for batch in read(_for_main_rows(settings, plan), like):
            rows = _with_only(batch, plan.main_columns, name, _FOR_FEATURES)
            joins = link_again(plan, {(): Cells.of(name, [rows], keys), **tables}, self.n_jobs)
            freshness.add(joins)
            features = joins.features(plan.features)
            kept = with_features(batch.kept.loc[:, ~batch.kept.columns.duplicated()], features)
            kept = kept.iloc[:, kept_positions(list(kept), settings)]
            yield replace(batch, frame=with_features(batch.frame, features), kept=kept)
        if freshness.n_untimed:
            rows_text = counted(freshness.n_untimed, "row")
            notice(f"Warning: no related event is seen by {rows_text} with no {plan.time!r}.")
        self.warnings = freshness.warnings()
        for warning in self.warnings:
            notice(f"Warning: {warning.message}")

    def _read_like(self, plan: FeaturePlan) -> dict[Route, Cells]:
        """A link from a link may be given under its parent, or beside it."""
        declared = self.declared
        given = {x.route: declared.get(x.route) or declared.get(x.route[-1:]) for x in plan.links}
        if missing := [route[-1] for route, link in given.items() if link is None]:
            unused = [route[-1] for route, link in declared.items() if link not in given.values()]
            raise OptionError(
                f"The model takes features from {listing(dict.fromkeys(missing))}, which --related "
                f"does not give.{suggestion(missing[0], unused)} Give every table of training."
            )
        times = tuple(link.time.column for link in plan.links if link.time)
        for link, source in zip(plan.links, given.values(), strict=True):
            if source is not None and (link.route, link.columns) not in self._cells:
                _check_alike(source, link)
                keys = [*link.keys, *(name for x in plan.children(link.route) for name in x.on)]
                self._cells[link.route, link.columns] = _read(link.route, source, times, keys, link)
        return {link.route: self._cells[link.route, link.columns] for link in plan.links}


def _for_main_rows(settings: ReadSettings, plan: FeaturePlan) -> ReadSettings:
    """They need their keys and time, whether the model takes those or not, and no feature."""

    def own(names: Iterable[str]) -> tuple[str, ...]:
        return tuple(name for name in names if not is_among(name, plan.names))

    ignored = tuple(x for x in settings.ignored if not is_among(x, plan.main_columns))
    kept = (*settings.keys, *plan.main_columns)
    settings = replace(settings, keep=own(settings.keep), keys=kept, ignored=ignored)
    if settings.others is True:
        return settings
    return replace(settings, others=(*own(settings.others or ()), *plan.main_columns))


def related_sources(related: Any) -> list[Any]:
    """The files and databases that the option reads, which no output may replace."""
    links = [link for _, link in walk(declared_links(related)) if is_file(link.table)]
    named = ((x.table, x.reading.get("query")) for x in links)
    return [table if query is None else f"{table}#{query}" for table, query in named]


def with_features(frame: pd.DataFrame, features: pd.DataFrame) -> pd.DataFrame:
    """In place of any that it had, as rows that the features command wrote do."""
    own = frame.drop(columns=[name for name in frame if name in features])
    return pd.concat([own, features.set_axis(frame.index)], axis=1)


def _read(
    route: Route,
    declared: Related,
    times: tuple[str, ...],
    keys: list[str],
    like: Link | None = None,
) -> Cells:
    table = declared.table
    if isinstance(table, pd.DataFrame):
        table = with_index(table, [*keys, *times])
    source = Input(table, None, declared.reading)
    name = source.name if source.is_file else f"The related table {route_name(route)!r}"
    settings, signature = replace(source._settings, keys=(*times, *keys)), None
    if like is not None:
        # Keys are read afresh, since a later one may be text where all were numbers.
        fresh = tuple(x.name for x in like.columns if x.name in keys and x.kind == "numeric")
        known = Schema(tuple(x for x in like.columns if x.name not in fresh))
        signature = Signature(known, like.conventions)
        settings = replace(settings, others=fresh, nominal=(), numeric=())
    is_whole = like is None and not _is_large(declared.table)
    with notices_about(None if source.is_file else route_name(route)):
        try:
            batches = source._as_given(settings, signature, is_whole, False)
            if like is not None:
                batches = (_with_only(x, like.columns.names, name) for x in batches)
            return Cells.of(name, batches, keys)
        except DataError as error:
            start = "" if name in str(error) else f"{name}: "
            hint = _OWN_OPTIONS * (" --" in str(error))
            raise DataError(f"{start}{error}{hint}") from None


def _with_only(read: Reading, wanted: Sequence[str], name: str, hint: str = "") -> Reading:
    try:
        positions = find_columns(wanted, list(map(str, read.frame)))
    except DataError as error:
        raise DataError(f"{name}: {error}{hint}") from None
    return replace(read, frame=read.frame.iloc[:, sorted(set(positions))])


def _check_alike(declared: Related, link: Link) -> None:
    trained = [*link.on, *link.keys, *([link.time.column] if link.time else [])]
    given = [*(name for pair in declared._pairs for name in pair), *filter(None, [declared.time])]
    if not all(is_among(str(name), trained) for name in given):
        time = f"the time {link.time.column!r}" if link.time else "no time"
        raise OptionError(
            f"In training, {link.name!r} was linked on {listing(link.keys)}, with {time}. Name its "
            "columns as they were then. The model remembers on and time, so they can be left out."
        )


def _is_same(one: Related, other: Related) -> bool:
    are_paths = all(isinstance(x.table, str | os.PathLike) for x in (one, other))
    is_same = one.table == other.table if are_paths else one.table is other.table
    return bool(is_same) and one.reading == other.reading


def _is_large(table: Any) -> bool:
    """A database's table or a folder may be of any size."""
    if not isinstance(table, str | os.PathLike):
        return False
    path = None if find_database(table) else Path(table).expanduser()
    return path is None or path.is_dir() or (path.is_file() and path.stat().st_size > _LARGE_BYTES)
