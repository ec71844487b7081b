"""``Related``, and the other ways to write the option ``related``: text, and a file of links."""

import json
import os
import re
import tomllib
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Unpack

import pandas as pd

from secondguess.io.databases.addresses import shown_name
from secondguess.io.datasets import ReadOptions, as_names, is_file
from secondguess.io.feature_plan import Route
from secondguess.io.outputs import is_named_as_table
from secondguess.io.sources import source_name
from secondguess.runtime.errors import DataError, OptionError, listing, suggestion
from secondguess.table.temporal import zone_name

_OPTIONS = ("on", "time", "zone", "related", *ReadOptions.__annotations__)
_IN_TEXT = ("from", *(name for name in _OPTIONS if name != "related"))
# A query has commas of its own, so only an option's name starts another part.
_NEXT_OPTION = re.compile(rf",\s*({'|'.join(_IN_TEXT).replace('_', '[_-]')})=")
_NAMED = re.compile(r"([^=/\\:?,]+)=(.+)", re.DOTALL)
_LISTS = ("missing", "nominal", "numeric")
_EXAMPLE = "'payments=payments.csv, on=customer, time=paid at'"


class Related:
    """A table that is linked to another, for the option ``related``.

    Parameters
    ----------
    table : frame, path or address
        Anything that ``read_table`` reads. For the main table's own history, give that table.
    on : column name, list of names, or dict
        The key. A dict maps the other table's names to this one's. A table with one row a key is
        looked up, and any other is summarised.
    time : column name or False, optional
        When each row became known. A main row sees only those strictly before its own time. It
        may be a column of one of this table's lookups. False says that the rows were always known,
        which must be said if there are dates and many rows a key.
    zone : str, optional
        Where dates that have no time zone are from, such as "Europe/Paris", in all the tables. It
        is needed where others have one.
    related : dict, optional
        Names and tables that are linked to this one in turn.
    reading
        The options of ``read_table``, such as ``query``.
    """

    def __init__(
        self,
        table: Any,
        on: str | Sequence[str] | Mapping[str, str] | None = None,
        *,
        time: str | Literal[False] | None = None,
        zone: str | None = None,
        related: Any = None,
        **reading: Unpack[ReadOptions],
    ) -> None:
        for option in reading.keys() - set(_OPTIONS):
            raise TypeError(f"There is no option {option!r}.{suggestion(option, _OPTIONS)}")
        if not (time is None or time is False or isinstance(time, str)):
            raise OptionError(f"A related table's time must name a column, or be False: {time!r}.")
        keys = [*on, *on.values()] if isinstance(on, Mapping) else as_names(on)
        if not all(isinstance(key, Hashable) for key in keys):
            raise OptionError(f"A related table's on must name its key's columns: {on!r}.")
        self.table, self.on, self.time, self.reading = table, on, time, reading
        self.zone = None if zone is None else _zone(zone)
        self.related = declared_links(related)

    def __repr__(self) -> str:
        table = source_name(self.table) if is_file(self.table) else type(self.table).__name__
        return f"Related({table!r}, on={self.on!r}, time={self.time!r})"

    @property
    def _pairs(self) -> list[tuple[Hashable, Hashable]]:
        """Each part of the key, as the other table and this one name it."""
        if isinstance(self.on, Mapping):
            return list(self.on.items())
        return [(name, name) for name in as_names(self.on)]


def declared_links(related: Any) -> dict[str, Related]:
    """From a dict, a link's text, a file of links, or a list of those."""
    links: dict[str, Related] = {}
    items = related if isinstance(related, list | tuple) else [] if related is None else [related]
    for item in items:
        parent, found = None, {}
        if isinstance(item, Mapping):
            found = {str(k): x if isinstance(x, Related) else Related(x) for k, x in item.items()}
        elif not isinstance(item, str | os.PathLike):
            raise OptionError(
                'related takes names and tables, as in {"payments": sg.Related("payments.csv", '
                f'on="customer")}}, and not a {type(item).__name__}.'
            )
        elif _is_file_of_links(item):
            found = _from_file(Path(item).expanduser())
        else:
            parent, found = _from_text(str(item))
        siblings = links if parent is None else _named(links, parent).related
        for name, link in found.items():
            if name in siblings or not name.strip():
                raise OptionError(f"Each related table needs a name of its own, unlike {name!r}.")
            siblings[name] = link
    return links


def declared_zone(links: Iterable[Related]) -> str | None:
    zones = {link.zone for link in links if link.zone}
    if len(zones) > 1:
        raise OptionError(
            f"The links name the zones {listing(sorted(zones))}, but one holds for all dates that "
            "have none. Write the others' times with their offsets."
        )
    return min(zones, default=None)


def main_time(time: Any, related: Any) -> Any:
    """The main table's time: as given, or else as a file of links names it."""
    if time is not None:
        return time
    items = related if isinstance(related, list | tuple) else [related]
    files = (Path(item).expanduser() for item in items if _is_file_of_links(item))
    return next(filter(None, (_parsed(file).get("time") for file in files)), None)


def walk(links: Mapping[str, Related], route: Route = ()) -> Iterator[tuple[Route, Related]]:
    """Each link, after its parent."""
    for name, link in links.items():
        yield (*route, name), link
        yield from walk(link.related, (*route, name))


def _zone(name: Any) -> str:
    try:
        return zone_name(pd.Timestamp(0, tz=str(name)).tz)
    except (KeyError, ValueError, OSError):
        raise OptionError(
            f"A related table's zone must be a name such as 'Europe/Paris' or 'UTC', not {name!r}."
        ) from None


def _named(links: Mapping[str, Related], name: str) -> Related:
    for route, link in walk(links):
        if route[-1] == name:
            return link
    raise OptionError(f"--related has from={name}, but no earlier one has that name.")


def _from_text(text: str) -> tuple[str | None, dict[str, Related]]:
    """The link, after the name of its parent. Messages never quote it: it may hold a password."""
    table, *parts = (part.strip() for part in _NEXT_OPTION.split(text))
    name, table = found.groups() if (found := _NAMED.fullmatch(table)) else (None, table)
    options = dict(zip(parts[::2], parts[1::2], strict=True))
    plain = [shown_name(table), *(value for key, value in options.items() if key != "query")]
    if stray := re.search(r",\s*([\w-]+)\s*=", " ".join(plain)):
        raise OptionError(
            f"--related has no option {stray[1]!r}.{suggestion(stray[1], _IN_TEXT)} Write it as "
            f"{_EXAMPLE}."
        )
    if name is None and "://" in table:
        raise OptionError(f"A database's table needs a name in --related, as in {_EXAMPLE}.")
    options = {
        key.replace("-", "_"): _value(key.replace("-", "_"), value)
        for key, value in options.items()
    }
    name = Path(table).name.partition(".")[0] if name is None else name.strip()
    parent = options.pop("from", None)
    return parent, {name: Related(table.strip(), **options)}


def _value(option: str, text: str) -> Any:
    if option == "on":
        parts = [[name.strip() for name in part.split(":", 1)] for part in text.split("+")]
        return {names[0]: names[-1] for names in parts}
    if option in _LISTS:
        return [part.strip() for part in text.split("+")]
    if option in ("time", "header", "quotes"):
        return {"none": False, "false": False, "true": True}.get(text.lower(), text)
    return int(text) if option.startswith("skip_") and text.isdecimal() else text


def _is_file_of_links(item: Any) -> bool:
    is_path = isinstance(item, os.PathLike) or (isinstance(item, str) and "=" not in item)
    return is_path and Path(item).suffix.lower() in (".toml", ".json")


def _parsed(file: Path) -> dict[str, Any]:
    parse = tomllib.loads if file.suffix.lower() == ".toml" else json.loads
    try:
        content = parse(file.read_text("utf-8-sig"))
    except OSError as error:
        raise DataError(f"The file of links {file} cannot be opened: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise DataError(f"The file of links {file} cannot be read: {error}") from None
    if not isinstance(content, dict) or content.keys() - {"time"} != {"related"}:
        raise DataError(f"{file} must have its links under 'related', and may have a 'time'.")
    return content


def _from_file(file: Path) -> dict[str, Related]:
    def links(entries: Any) -> dict[str, Related]:
        if not isinstance(entries, dict) or not all(isinstance(x, dict) for x in entries.values()):
            raise DataError(f"{file}: 'related' must give each name its table, on and time.")
        return {name: link(name, **entry) for name, entry in entries.items()}

    def link(name: str, /, table: Any = None, related: Any = None, **options: Any) -> Related:
        for option in options.keys() - set(_OPTIONS):
            hint = suggestion(option, ["table", *_OPTIONS])
            raise DataError(f"{file}: {name!r} has no option {option!r}.{hint}")
        if options.get("time") == "none":  # As in a command.
            options["time"] = False
        source = _beside(file, name if table is None else str(table))
        return Related(source, related=links(related or {}), **options)

    return links(_parsed(file)["related"])


def _beside(file: Path, table: str) -> str | Path:
    """A path starts from the file of links, and may go without its ending."""
    if "://" in table:
        return table
    path = file.parent / Path(table).expanduser()
    if path.exists() or not path.parent.is_dir():
        return path
    named = (x for x in path.parent.iterdir() if x.name.startswith(f"{path.name}."))
    found = list(filter(is_named_as_table, named))
    return found[0] if len(found) == 1 else path
