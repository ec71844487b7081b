"""From model text to a model."""

import inspect
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from secondguess.model_text.names import CLASS_NAMES, LEADING_OPTIONS, MEMBER_OPTIONS, model_class
from secondguess.model_text.parsing import Node, parse
from secondguess.model_text.tokens import error_at
from secondguess.runtime.errors import OptionError, listing, suggestion
from secondguess.runtime.options import SHARED_RULES

if TYPE_CHECKING:
    from secondguess.core.classifier import TableClassifier


def make_model(
    text: str, *, random_state: int | None = None, n_jobs: int | None = None
) -> "TableClassifier":
    """Build an unfitted model from text, which is parsed and never evaluated.

    Parameters
    ----------
    text : str
        Such as ``"forest"``, ``"aode+knn(n_neighbors=5)"`` or ``"bagging(c45, n_estimators=50)"``.
    random_state, n_jobs : int, optional
        Given to the model and to each member that has the option, unless the text sets it there.
    """
    if not isinstance(text, str):
        raise OptionError(f"Model text is a string such as 'aode+c45', not {text!r}.")
    shared = {"random_state": random_state, "n_jobs": n_jobs}
    for name, value in shared.items():
        SHARED_RULES[name].check(name, value)
    given = {name: value for name, value in shared.items() if value is not None}
    return _Builder(text, given).model(parse(text))


def make_value(option: str, text: str) -> Any:
    """What the text would mean as the value of this option, which may be nested: ``a__b``."""
    return _Builder(text).value(parse(text), option.split("__")[-1] in MEMBER_OPTIONS)


@dataclass(frozen=True)
class _Builder:
    text: str
    shared: dict[str, int] = field(default_factory=dict)

    def model(self, node: Node) -> Any:
        name = self._model_name(node)
        kind = model_class(name)
        parameters = inspect.signature(kind).parameters
        written = self._written_options(node, name, list(parameters))
        options: dict[str, Any] = {k: v for k, v in self.shared.items() if k in parameters}
        for option, part in written.items():
            options[option] = self.value(part, option in MEMBER_OPTIONS)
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
        if node.kind not in ("word", "call"):
            problem = "Expected a model's name here."
        elif node.value.lower() not in CLASS_NAMES:
            problem = f"There is no model {node.value!r}.{suggestion(node.value, CLASS_NAMES)}"
        else:
            return node.value.lower()
        raise self._error(node.place, f"{problem} The models are {', '.join(CLASS_NAMES)}.")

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
