"""JSON as the server writes it, to a client or to the log."""

import json
from datetime import date
from typing import Any


def _spell(value: Any) -> str:
    """A label or a cell of a type that JSON lacks."""
    return value.isoformat() if isinstance(value, date) else str(value)


# In ASCII, so that no user's text can end a line, and a line that is cut short is still text.
as_json = json.JSONEncoder(default=_spell, allow_nan=False).encode
