"""From a model back to the shortest text that rebuilds it."""

import inspect
import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from secondguess.model_text.names import LEADING_OPTIONS, MEMBER_OPTIONS, model_name
from secondguess.model_text.parsing import CONSTANTS


def model_text(model: Any) -> str:
    """Options at their defaults are left out. Another library's model is given by its repr."""
    name = model_name(model)
    if name is None:
        return " ".join(repr(model).split())
    options = _changed_options(model)
    members: list[Any] = []
    for option in (option for option in LEADING_OPTIONS if hasattr(model, option)):
        if option not in options:
            break
        value = options.pop(option)
        is_plain_list = isinstance(value, list) and all(hasattr(item, "fit") for item in value)
        members += value if is_plain_list else [value]
    texts = [value_text(member, among_models=True) for member in members]
    if name == "rectify" and len(members) == 2 and not options:
        return f"{texts[0]}+({texts[1]})" if _is_chain(texts[1]) else "+".join(texts)
    texts += [f"{key}={value_text(value, key in MEMBER_OPTIONS)}" for key, value in options.items()]
    return f"{name}({', '.join(texts)})" if texts else name


def value_text(value: Any, among_models: bool = False) -> str:
    """An option's value as model text. ``among_models``, a bare word would name a model."""
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, str):
        is_bare = re.fullmatch(r"[^\W\d][\w.-]*", value) and value.lower() not in CONSTANTS
        quoted = "'" + re.sub(r"(['\\])", r"\\\1", value) + "'"
        return value if is_bare and not among_models else quoted
    if isinstance(value, Mapping):
        entries = (f"{value_text(k)}: {value_text(v, among_models)}" for k, v in value.items())
        return "{" + ", ".join(entries) + "}"
    if isinstance(value, list | tuple):
        items = ", ".join(value_text(item, among_models) for item in value)
        return f"[{items}]" if isinstance(value, list) else f"({items}{',' * (len(value) == 1)})"
    if hasattr(value, "fit"):
        text = model_text(value)
        return f"{text}()" if text.isidentifier() and not among_models else text
    return repr(value)


def _changed_options(model: Any) -> dict[str, Any]:
    # Compared as text, since arrays and estimators have no plain equality.
    return {
        option: getattr(model, option)
        for option, parameter in inspect.signature(type(model)).parameters.items()
        if value_text(getattr(model, option)) != value_text(parameter.default)
    }


def _is_chain(text: str) -> bool:
    return "+" in text
