"""Messages name options by their flags. For Python, they end with the arguments for those."""

import re

# Any other flag has an argument of its own name, with underscores for hyphens.
_RENAMED = {
    "seed": "random_state=",
    "jobs": "n_jobs=",
    "target": "y=",
    "group": "groups=",
    "no-group": "groups=False",
    "folds": "cv=",
    "repeats": "n_repeats=",
    "weight": "sample_weight=",
    "option": "options=",
    "draws": "n_iter=",
    "quotes": "quotes=True",
    "in-order": "time=True",
}
_FLAG = re.compile(r"(?<![^\s(])--([a-z]+(?:-[a-z]+)*)")
_USERS_TEXT = re.compile(r"(?<!\w)'[^'\n]*'(?!\w)")
_HINT = re.compile(r" \(In Python: [\w=, ]+\)")


def argument_for(flag: str) -> str:
    """As in ``as_is=`` for "as-is", and ``header=False`` for "no-header"."""
    name = flag.replace("-", "_")
    return _RENAMED.get(flag) or (f"{name[3:]}=False" if name.startswith("no_") else f"{name}=")


def with_python_hint(message: str) -> str:
    """With one hint at its end, even if it quotes another message that had one."""
    message = without_python_hint(message)
    arguments = map(argument_for, _FLAG.findall(_USERS_TEXT.sub("", message)))
    unnamed = [x for x in dict.fromkeys(arguments) if not re.search(rf"\b{x}", message)]
    return f"{message} (In Python: {', '.join(unnamed)})" if unnamed else message


def without_python_hint(message: str) -> str:
    return _HINT.sub("", message)
