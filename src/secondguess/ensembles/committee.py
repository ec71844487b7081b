"""What voting and stacking share: a list of different members, whose options can be set by name."""

from collections import Counter
from typing import Any, Self

from secondguess.core.members import member_name
from secondguess.core.model import TableModel
from secondguess.runtime.errors import OptionError, listing
from secondguess.runtime.options import Rule, list_of


def _is_named(item: Any) -> bool:
    return isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[0], str)


def members_rule(kind: Rule) -> Rule:
    named = f"a (name, {kind.allowed.removeprefix('a ')}) pair"
    return list_of(kind | Rule(named, lambda x: _is_named(x) and kind.accepts(x[1])))


class Committee(TableModel):
    """Members are given alone or as (name, member); a lone one is named after its class."""

    _keeps_unseen_values = True

    estimators: Any
    estimators_: list[Any]
    names_: list[str]

    @property
    def named_estimators_(self) -> dict[str, TableModel]:
        """The fitted members, by name."""
        return dict(zip(self.names_, self.estimators_, strict=True))

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options. With ``deep``, also each member, and its options as ``name__option``."""
        options = super().get_params(deep)
        for name, member in self._members() if deep else []:
            options[name] = member
            options |= {f"{name}__{key}": value for key, value in member.get_params().items()}
        return options

    def set_params(self, **options: Any) -> Self:
        """Set options, replace a member by its name, or set its options as ``name__option``."""
        self.estimators = options.pop("estimators", self.estimators)
        members = self._members()
        if any(name in options for name, _ in members):
            self.estimators = [(name, options.pop(name, member)) for name, member in members]
        return super().set_params(**options)

    def _members(self) -> list[tuple[str, Any]]:
        """None at all while ``estimators`` is not valid, which ``fit`` then reports."""
        if not self._rules["estimators"].accepts(self.estimators):
            return []
        stems = [None if _is_named(x) else member_name(x).lower() for x in self.estimators]
        return [
            tuple(item)
            if stem is None
            else (f"{stem}{stems[:at].count(stem) + 1}" if stems.count(stem) > 1 else stem, item)
            for at, (stem, item) in enumerate(zip(stems, self.estimators, strict=True))
        ]

    def _check_options(self) -> None:
        super()._check_options()
        names = Counter(name for name, _ in self._members())
        options = self.get_params(deep=False)
        if bad := [name for name, n in names.items() if n > 1 or "__" in name or name in options]:
            raise OptionError(
                f"Rename {listing(bad)} in {type(self).__name__}'s estimators. A member's name "
                "must differ from the others' and from the options', and hold no '__'."
            )

    def _keep(self, fitted: list[Any]) -> None:
        self.names_ = [name for name, _ in self._members()]
        self.estimators_ = fitted
        for member in fitted:
            self._adopt(member)
