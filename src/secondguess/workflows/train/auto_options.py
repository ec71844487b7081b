"""The options of ``train`` that it passes on to ``auto``."""

from typing import Any

from sklearn.base import clone

from secondguess.core.members import member_name
from secondguess.ensembles.auto.base import AutoModel
from secondguess.ensembles.auto.candidates import DEFAULT
from secondguess.ensembles.auto.number_roster import NUMBER_ROSTER
from secondguess.ensembles.auto.roster import ROSTER
from secondguess.model_text.making import make_value
from secondguess.runtime.errors import OptionError, suggestion


def with_auto_options(model: Any, **options: Any) -> Any:
    """A copy of the model with those options that are not None."""
    given = {name: value for name, value in options.items() if value is not None}
    if not given:
        return model
    if not isinstance(model, AutoModel):
        name = next(iter(given))
        raise OptionError(
            f"{name} (--{name.replace('_', '-')}) is an option of auto, but the model is "
            f"{member_name(model)}. Leave out one or the other."
        )
    # The target's kind is not known yet, so these errors must suit both.
    for name in sorted(given.keys() - {"members"}):
        AutoModel._rules[name].check(name, given[name])
    if "members" in given:
        given["members"] = _read_members(given["members"], model._is_numeric)
        _check_names(given["members"])
    model = clone(model).set_params(**given)
    model._check_options()
    return model


def _check_names(members: list[Any]) -> None:
    of_classes, of_numbers = ([x.key for x in roster] for roster in (ROSTER, NUMBER_ROSTER))
    known = [DEFAULT, *of_classes, *of_numbers]
    unknown = [x for x in members if isinstance(x, str) and x not in known]
    if members and not unknown:
        return
    problem = "members (--members) is empty."
    if unknown:
        problem = f"auto has no member {unknown[0]!r}.{suggestion(unknown[0], known)}"
    raise OptionError(
        f"{problem} Give {DEFAULT}, model text, or names from its roster. For classes: "
        f"{', '.join(of_classes)}. For a number: {', '.join(of_numbers)}."
    )


def _read_members(members: Any, is_numeric: bool) -> list[Any]:
    """Text holds any number of members, between commas."""
    if isinstance(members, str):
        return make_value("members", f"[{members.strip().strip('[]')}]", is_numeric)
    if not isinstance(members, list | tuple):
        return [members]
    return [member for item in members for member in _read_members(item, is_numeric)]
