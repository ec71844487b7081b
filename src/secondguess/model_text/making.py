"""From model text to a model."""

import inspect
from dataclasses import dataclass, field, replace
from typing import Any

from secondguess.model_text.names import (
    CLASS_NAMES,
    LEADING_OPTIONS,
    MEMBER_OPTIONS,
    REGRESSOR_NAMES,
    model_class,
)
from secondguess.model_text.parsing import Node, error_at, parse
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.runtime.options import FLAG, NONE, SHARED_RULES


def make_model(
    text: str,
    *,
    regression: bool | None = None,
    random_state: int | None = None,
    n_jobs: int | None = None,
) -> Any:
    """Build an unfitted model from text, which is parsed and never evaluated.

    Parameters
    ----------
    text : str
        Such as ``"forest"``, ``"aode+knn(n_neighbors=5)"`` or ``"bagging(c45, n_estimators=50)"``.
    regression : bool, optional
        Whether the target is a number. By default, only if the text names ``linear``.
    random_state, n_jobs : int, optional
        Given to the model and to each member that has the option, unless the text sets it there.
    """
    if not isinstance(text, str):
        raise OptionError(f"Model text is a string such as 'aode+c45', not {text!r}.")
    shared = {"random_state": random_state, "n_jobs": n_jobs}
    for name, value in shared.items():
        SHARED_RULES[name].check(name, value)
    given = {name: value for name, value in shared.items() if value is not None}
    (FLAG | NONE).check("regression", regression)
    node = parse(text)
    return _Builder(text, _names_linear(node) if regression is None else regression, given).model(
        node
    )


def make_value(option: str, text: str, regression: bool = False) -> Any:
    """What the text would mean as the value of this option, which may be nested: ``a__b``."""
    return _Builder(text, regression).option(option.split("__")[-1], parse(text))


def _names_linear(node: Node) -> bool:
    members = [*node.items, *(x for name, x in node.options if name.text.lower() in MEMBER_OPTIONS)]
    is_named = node.kind in ("word", "call") and node.value.lower() == "linear"
    return is_named or any(map(_names_linear, members))


def _with_roster_names(node: Node) -> Node:
    """Among auto's members, a word that names no model stays a word, such as ``boosting``."""
    if node.kind in ("list", "tuple"):
        return replace(node, items=tuple(map(_with_roster_names, node.items)))
    is_plain = node.kind == "word" and node.value.lower() not in CLASS_NAMES
    return replace(node, kind="literal", value=node.value.lower()) if is_plain else node


@dataclass(frozen=True)
class _Builder:
    text: str
    regression: bool
    shared: dict[str, int] = field(default_factory=dict)

    def model(self, node: Node) -> Any:
        name = self._model_name(node)
        kind = model_class(name, self.regression)
        parameters = inspect.signature(kind).parameters
        written = self._written_options(node, name, list(parameters))
        options: dict[str, Any] = {k: v for k, v in self.shared.items() if k in parameters}
        for option, part in written.items():
            options[option] = self.option(option, part)
        for option, parameter in parameters.items():
            if parameter.default is parameter.empty and option not in options:
                raise self._error(node.place, f"{name} needs its {option}: {name}({option}=...).")
        model = kind(**options)
        rules = SHARED_RULES | model._rules
        place = node.place
        try:
            for option in (option for option in written if option in rules):
                place = written[option].place
                rules[option].check(f"{name}'s {option}", options[option])
            place = node.place
            model._check_options()
        except OptionError as error:
            raise self._error(place, str(error)) from None
        return model

    def option(self, name: str, node: Node) -> Any:
        return self.value(
            _with_roster_names(node) if name == "members" else node, name in MEMBER_OPTIONS
        )

    def value(self, node: Node, words_are_models: bool) -> Any:
        if node.kind == "call" or (node.kind == "word" and words_are_models):
            return self.model(node)
        if node.kind in ("literal", "word"):
            return node.value
        if node.kind == "dict":
            entries = zip(node.items[::2], node.items[1::2], strict=True)
            return {key.value: self.value(item, words_are_models) for key, item in entries}
        items = [self.value(item, words_are_models) for item in node.items]
        return items if node.kind == "list" else tuple(items)

    def _model_name(self, node: Node) -> str:
        names = REGRESSOR_NAMES if self.regression else CLASS_NAMES
        if node.kind not in ("word", "call"):
            problem = "Expected a model's name here."
        elif (name := node.value.lower()) in names:
            return name
        elif name in CLASS_NAMES:
            problem = f"{name} is for classes, but the target is a number."
        elif name in REGRESSOR_NAMES:
            problem = f"{name} is for a numeric target, but this one has classes."
        else:
            problem = f"There is no model {node.value!r}.{suggestion(node.value, names)}"
        raise self._error(node.place, f"{problem} The models are {', '.join(names)}.")

    def _written_options(self, node: Node, name: str, known: list[str]) -> dict[str, Node]:
        """The options that the text sets, its members included, under their proper names."""
        written = self._members(node, name, [o for o in LEADING_OPTIONS if o in known])
        spellings = {option.lower(): option for option in known}
        for token, part in node.options:
            option = spellings.get(token.text.lower())
            if option is None:
                raise self._error(
                    token.place,
                    f"{name} has no option {token.text!r}.{suggestion(token.text, known)} "
                    f"Its options are {listing(known, limit=40)}.",
                )
            if option in written:
                raise self._error(token.place, f"{name}'s {option} is given twice. Remove one.")
            written[option] = part
        return written

    def _members(self, node: Node, name: str, leading: list[str]) -> dict[str, Node]:
        members = node.items
        if leading == ["estimators"] and members and [m.kind for m in members] != ["list"]:
            members = (Node("list", members[0].place, items=members),)
        if len(members) > len(leading):
            takes = f"only its {' and '.join(leading)}" if leading else "nothing"
            raise self._error(
                members[len(leading)].place,
                f"{name} takes {takes} without a name. Write an option as name=value.",
            )
        return dict(zip(leading, members, strict=False))

    def _error(self, place: int, problem: str) -> OptionError:
        return error_at(self.text, place, problem)
