"""From a request's bytes to its rows and options, and from results to JSON."""

import json
import math
from collections import Counter
from datetime import date
from http import HTTPStatus
from typing import Any, Literal, NamedTuple

from secondguess.evaluation.held_out import share_option
from secondguess.io.cells.text_column import shown
from secondguess.io.limits import MAX_CELL_LENGTH
from secondguess.io.outputs import unused_name
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.runtime.options import FLAG, Rule, list_of, whole
from secondguess.workflows.serve.limits import (
    MAX_DEPTH,
    MAX_ROWS_WITH_REASONS,
    Limits,
    Refusal,
    bad_cell,
)


def _spell(value: Any) -> str:
    """A label or a cell of a type that JSON lacks."""
    return value.isoformat() if isinstance(value, date) else str(value)


# In ASCII, so that no user's text can end a line, and a line that is cut short is still text.
as_json = json.JSONEncoder(default=_spell, allow_nan=False).encode


_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}
_CLASS = Rule("one of the classes", lambda value: isinstance(value, str | int | float))
_KEYS = list_of(Rule("a key", lambda value: isinstance(value, str)), at_least=0)


class Options(NamedTuple):
    probabilities: bool = False
    reasons: int | None = None
    coverage: float | None = None
    abstain: float | None = None
    keep: tuple[str, ...] = ()
    positive: str | float | None = None


def read_options(query: list[tuple[str, str]], of_body: dict[str, Any]) -> Options:
    """From the address's query, in which all is text, and from the keys beside ``rows``."""
    given: dict[str, Any] = {name: _from_text(name, text) for name, text in query}
    given["keep"] = [text for name, text in query if name == "keep"]
    given |= {name: value for name, value in of_body.items() if value is not None}
    for name in given:
        if name not in Options._fields:
            raise OptionError(
                f"There is no option {shown(name)}.{suggestion(name[:60], Options._fields)} "
                f"The options are {listing(Options._fields)}."
            )
    keep = [given["keep"]] if isinstance(given["keep"], str) else given["keep"]
    probabilities, reasons = given.get("probabilities", False), given.get("reasons")
    _KEYS.check("keep", keep)
    FLAG.check("probabilities", probabilities)
    if reasons is not None:
        whole(1).check("reasons", reasons)
    if (positive := given.get("positive")) is not None:
        _CLASS.check("positive", positive)
        if reasons is None:
            raise OptionError("positive names the class to give reasons for. Add reasons.")
    coverage, abstain = (share_option(name, given.get(name)) for name in ("coverage", "abstain"))
    return Options(probabilities, reasons, coverage, abstain, tuple(dict.fromkeys(keep)), positive)


def _from_text(name: str, text: str) -> Any:
    if name == "probabilities":
        return _TRUTHS.get(text.lower(), text)
    return int(text) if name == "reasons" and text.isdecimal() and len(text) < 10 else text


Row = dict[str, Any]
FORMS = 'Send a row as an object, or several as a list or as {"rows": [...]}.'
_TOO_DEEP = f"is nested more than {MAX_DEPTH} deep, which is the limit. Leave out what is inside."
# Python refuses to parse far longer integers, and a float overflows a little above this.
_MOST_DIGITS = 300


class RowRequest(NamedTuple):
    """The rows and options of a request. The reply takes the same ``form``."""

    rows: list[Row]
    options: Options
    form: Literal["row", "list", "wrapped"]

    def reply(self, predictions: list[Row]) -> Any:
        if self.options.keep:
            kept = ({key: row[key] for key in self.options.keep} for row in self.rows)
            predictions = [
                cells | {unused_name(name, cells): x for name, x in prediction.items()}
                for cells, prediction in zip(kept, predictions, strict=True)
            ]
        if self.form == "row":
            return predictions[0]
        return predictions if self.form == "list" else {"rows": predictions}


def read_request(body: bytearray, query: list[tuple[str, str]], limits: Limits) -> RowRequest:
    content = _parse(body)
    if isinstance(content, _Repeating) and isinstance(content.get("rows"), list):
        raise Refusal(f"The key {shown(content.key)} occurs twice. Send it once.")
    if isinstance(content, list):
        request = RowRequest(content, read_options(query, {}), "list")
    elif not isinstance(content, dict):
        raise Refusal(f"The body holds a single value. {FORMS}")
    elif isinstance(content.get("rows"), list):
        rows = content.pop("rows")
        if problem := _problem(content, 0):
            raise Refusal(f"An option {problem}")
        request = RowRequest(rows, read_options(query, content), "wrapped")
    else:
        request = RowRequest([content], read_options(query, {}), "row")
    most = min(limits.rows, MAX_ROWS_WITH_REASONS) if request.options.reasons else limits.rows
    if len(request.rows) > most:
        raise Refusal(
            f"The request has {len(request.rows):,} rows, and the limit is {most:,}"
            f"{' with reasons' if most < limits.rows else ''}. Send them in parts.",
            HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
        )
    for position, row in enumerate(request.rows):
        _check_row(position, row, request.options.keep)
    return request


class _Repeating(dict[str, Any]):
    """An object in which ``key`` occurs twice. It is refused once its row is known."""

    key: str


def _object(pairs: list[tuple[str, Any]]) -> Row:
    if len(row := dict(pairs)) == len(pairs):
        return row
    repeating = _Repeating(row)
    repeating.key = Counter(key for key, _ in pairs).most_common(1)[0][0]
    return repeating


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_int=lambda text: int(text) if len(text) <= _MOST_DIGITS else float(text),
    # NaN is no JSON, but it is how Python writes pandas' missing values.
    parse_constant=lambda text: None if text == "NaN" else float(text),
)


def _parse(body: bytearray) -> Any:
    try:
        return _DECODER.decode(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        message = f"The body is not UTF-8, at byte {error.start + 1:,}. Encode it so."
    except json.JSONDecodeError as error:
        message = f"The body is not JSON ({error}). {FORMS}"
    except RecursionError:
        message = f"The body {_TOO_DEEP}"
    raise Refusal(message, HTTPStatus.BAD_REQUEST)


def _check_row(position: int, row: Any, keep: tuple[str, ...]) -> None:
    if not isinstance(row, dict):
        raise Refusal("it is not an object. Give each cell under its column's name.", row=position)
    if isinstance(row, _Repeating):
        raise bad_cell(position, row.key, "occurs twice. Send it once.")
    for key, value in row.items():
        if problem := _text_problem(key) or _problem(value, 1):
            raise bad_cell(position, key, problem)
    for key in keep:
        if key not in row:
            raise bad_cell(position, key, "is absent, but keep names it. Add it, or leave it out.")


def _problem(value: Any, depth: int) -> str | None:
    """Why a value could not be written back, to the client or to the log."""
    kind = type(value)
    if kind is str:
        return _text_problem(value)
    if kind is float:
        return None if math.isfinite(value) else "is infinite. Send a finite number, or null."
    if kind is _Repeating:
        return f"has the key {shown(value.key)} twice. Send it once."
    if kind is dict or kind is list:
        if depth >= MAX_DEPTH:
            return _TOO_DEEP
        for inner in (*value, *value.values()) if kind is dict else value:
            if problem := _problem(inner, depth + 1):
                return problem
    return None


def _text_problem(text: str) -> str | None:
    if len(text) > MAX_CELL_LENGTH:
        return f"has over {MAX_CELL_LENGTH:,} characters, which is the limit. Shorten it."
    if not text.isascii():
        try:
            text.encode()
        except UnicodeError:
            return "has half of a character's escape (a lone surrogate). Send whole characters."
    return None
