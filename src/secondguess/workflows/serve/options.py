"""The options of ``predict`` that a request may give."""

from typing import Any, NamedTuple

from secondguess.evaluation.held_out import share_option
from secondguess.io.cells.text_column import shown
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.runtime.options import FLAG, Rule, list_of, whole

_TRUTHS = {"": True, "true": True, "1": True, "false": False, "0": False}
_KEYS = list_of(Rule("a key", lambda value: isinstance(value, str)), at_least=0)


class Options(NamedTuple):
    probabilities: bool = False
    reasons: int | None = None
    coverage: float | None = None
    abstain: float | None = None
    keep: tuple[str, ...] = ()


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
    coverage, abstain = (share_option(name, given.get(name)) for name in ("coverage", "abstain"))
    return Options(probabilities, reasons, coverage, abstain, tuple(dict.fromkeys(keep)))


def _from_text(name: str, text: str) -> Any:
    if name == "probabilities":
        return _TRUTHS.get(text.lower(), text)
    return int(text) if name == "reasons" and text.isdecimal() and len(text) < 10 else text
