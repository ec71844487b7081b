"""The options of ``train`` that it passes on to ``auto``."""

from typing import Any

from sklearn.base import clone

from secondguess.core.members import member_name
from secondguess.ensembles.auto.base import AutoModel
from secondguess.model_text.making import make_value
from secondguess.runtime.errors import OptionError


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
    if "members" in given:
        given["members"] = _read_members(given["members"], model._is_numeric)
    model = clone(model).set_params(**given)
    model._check_options()
    return model


def _read_members(members: Any, is_numeric: bool) -> list[Any]:
    """Text holds any number of members, between commas."""
    if isinstance(members, str):
        return make_value("members", f"[{members.strip().strip('[]')}]", is_numeric)
    if not isinstance(members, list | tuple):
        return [members]
    return [member for item in members for member in _read_members(item, is_numeric)]
