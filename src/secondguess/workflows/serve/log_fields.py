"""The fields that the log adds to a row, which are no part of the user's table."""

import re
from collections.abc import Iterable

from secondguess.core.model import TableModel
from secondguess.io.formats.json_lines import SERVED_AT
from secondguess.io.served import FIELD

# As in "id", "loan id", "loan_id", "loanId" and "request-uuid", but not "paid".
_ID = re.compile(r"([\w .-]{0,60}[ _.-])?(?i:(uu|gu)?id)|\w{0,60}[a-z0-9](Id|ID|Uuid|UUID)")


def is_id(name: str) -> bool:
    return _ID.fullmatch(name) is not None


def log_fields(names: Iterable[str], model: TableModel) -> list[str]:
    """Those among a table's columns, if it was made from a log of this model's server."""
    trained = {*model.schema_.names, *model.signature_.conventions.names}
    fields = [
        name for name in names if name not in trained and (FIELD.fullmatch(name) or is_id(name))
    ]
    is_log = {SERVED_AT, "prediction"} <= {name.rpartition("new ")[2] for name in fields}
    return fields if is_log else []
