"""What the user is told: errors that name a cause and a remedy, and notices."""

import difflib
import logging
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager

# Any other flag has an argument of its own name, with underscores for hyphens.
_RENAMED = {
    "seed": "random_state=",
    "jobs": "n_jobs=",
    "target": "y=",
    "group": "groups=",
    "no-group": "groups=False",
    "folds": "cv=",
    "repeats": "n_repeats=",
    "weight": "sample_weight=",
    "option": "options=",
    "draws": "n_iter=",
    "quotes": "quotes=True",
    "in-order": "time=True",
}
_FLAG = re.compile(r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)")
_USERS_TEXT = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)")
_HINT = re.compile(r" \(In Python: [\w=, ]+\)")
HIDDEN = "***"
SECRET_OPTION = re.compile(
    r"(?:pass(?:word|wd)?|pwd|secret|token|(?:api|private|access)_?key|credentials\w*|odbc_connect)=",
    re.IGNORECASE,
)
# With one slash too, as a Path spells an address.
_PASSWORD = re.compile(
    r"(\w://?[^\s:/]*:)(?!\*\*\*@).*(?=@)"
    rf"|([?&;]\w*{SECRET_OPTION.pattern}|\bpassword=)(?!\*\*\*)\S+",
    re.IGNORECASE,
)


def argument_for(flag: str) -> str:
    """As in ``as_is=`` for "as-is", and ``header=False`` for "no-header"."""
    name = flag.replace("-", "_")
    return _RENAMED.get(flag) or (f"{name[3:]}=False" if name.startswith("no_") else f"{name}=")


def with_python_hint(message: str) -> str:
    """With one hint at its end, even if it quotes another message that had one."""
    message = without_python_hint(message)
    arguments = map(argument_for, _FLAG.findall(_USERS_TEXT.sub("", message)))
    unnamed = [x for x in dict.fromkeys(arguments) if not re.search(rf"\b{x}", message)]
    return f"{message} (In Python: {', '.join(unnamed)})" if unnamed else message


def without_python_hint(message: str) -> str:
    return _HINT.sub("", message)


def without_passwords(text: str) -> str:
    """For text that may quote an address, even one that was given where a file belongs."""
    return _PASSWORD.sub(rf"\1\2{HIDDEN}", text)


_logger = logging.getLogger("secondguess")


class _InputError(ValueError):
    def __init__(self, message: object = "") -> None:
        super().__init__(without_passwords(str(message)))

    def __str__(self) -> str:
        return with_python_hint(super().__str__())


class DataError(_InputError):
    """A file, a table or a value in one cannot be used."""


class OptionError(_InputError):
    """A model, an option or its value is not one that exists."""


def notice(message: str) -> None:
    """Tell the user of a decision made for them, through the ``secondguess`` logger."""
    _logger.warning(with_python_hint(without_passwords(message)))


def notices_about(table: str | None) -> AbstractContextManager[None]:
    """Within this block, start each notice with the name of the table that it is about."""

    def add_prefix(record: logging.LogRecord) -> bool:
        if table is not None and not str(record.msg).startswith(f"{table}:"):
            record.msg = f"{table}: {record.msg}"
        return True

    return filtering_notices(add_prefix)


def without_notices() -> AbstractContextManager[None]:
    """For work whose notices have been given already."""
    return filtering_notices(lambda _: False)


@contextmanager
def filtering_notices(keep: Callable[[logging.LogRecord], bool]) -> Iterator[None]:
    _logger.addFilter(keep)
    try:
        yield
    finally:
        _logger.removeFilter(keep)


def listing(items: Iterable[object], limit: int = 12) -> str:
    """Quote the first few items, and count the rest."""
    quoted = [repr(item) for item in items]
    rest = f" and {len(quoted) - limit:,} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or nothing if none is near."""
    spellings = {str(item).casefold(): item for item in known}
    nearest = difflib.get_close_matches(str(name).casefold(), spellings, n=1)
    return f" Did you mean {spellings[nearest[0]]!r}?" if nearest else ""


def counted(count: float, noun: str, plural: str | None = None) -> str:
    """A count with its noun, as in "1 row" and "2,000 rows"."""
    return f"{count:,.0f} {noun if count == 1 else plural or noun + 's'}"
