"""The fields of each stored class, and the committed lists that they are compared with.

    PYTHONPATH=tests python -m storage.fields [CLASS ...]

lists a new class or a new upgrade. It refuses a change that has no upgrade, and never touches the
lists of released versions.
"""

import ast
import dataclasses
import inspect
import json
import re
import sys
from functools import cache
from pathlib import Path

import secondguess.storage
from secondguess.runtime.upgrades import upgrades_of
from secondguess.storage.stored_classes import _OURS, stored_class

COMMAND = "PYTHONPATH=tests python -m storage.fields"
RELEASED = Path(__file__).parents[1] / "released"
UNRELEASED = Path(__file__).parent / "unreleased_fields"
REQUIRED = Path(secondguess.storage.__file__).parent / "required_attributes.json"
# Attributes that only some fits set. One that has a default on its class needs no entry.
OPTIONAL = {
    "AutoPool": {"mixture_"},
    "BaggingClassifier": {"oob_decision_function_", "oob_score_"},
    "BaggingRegressor": {"oob_prediction_", "oob_score_"},
    "RandomForestClassifier": {"oob_decision_function_", "oob_importances_", "oob_score_"},
    "RandomForestRegressor": {"oob_importances_", "oob_prediction_", "oob_score_"},
    "RecurrentRegressor": {"flat_output_"},
}


@cache
def _assigned_attributes(kind):
    """Read from the source, which also finds those that only some options lead to."""
    nodes = ast.walk(ast.parse(inspect.getsource(kind)))
    assigned = [x for x in nodes if isinstance(x, ast.Attribute) and isinstance(x.ctx, ast.Store)]
    names = {x.attr for x in assigned if ast.unparse(x.value) == "self"}
    return {x for x in names | set(inspect.get_annotations(kind)) if re.fullmatch(r"[a-z]\w*_", x)}


def fitted_attributes(kind):
    ours = [base for base in kind.__mro__ if base.__module__.startswith("secondguess.")]
    names = set().union(*map(_assigned_attributes, ours))
    return {name for name in names if not isinstance(getattr(kind, name, None), property)}


def description(kind):
    if hasattr(kind, "get_params"):
        fields = [*kind._get_param_names(), *fitted_attributes(kind)]
    else:
        fields = getattr(kind, "_fields", None) or [x.name for x in dataclasses.fields(kind)]
    return {"upgrades": [step.name for step in upgrades_of(kind)], "fields": sorted(fields)}


def required_attributes(name):
    kind = stored_class(name)
    always = fitted_attributes(kind) - OPTIONAL.get(name, set())
    return sorted(attribute for attribute in always if not hasattr(kind, attribute))


@cache
def _releases():
    return [json.loads(path.read_text()) for path in sorted(RELEASED.glob("*/fields.json"))]


def listed_names():
    return {x for release in _releases() for x in release} | {x.stem for x in UNRELEASED.glob("*")}


def listed_versions(name):
    versions = [release[name] for release in _releases() if name in release]
    return versions + [json.loads(path.read_text()) for path in UNRELEASED.glob(f"{name}.json")]


def missing_upgrade(kind, listed):
    """What to do, if the class's upgrades do not lead from the listed fields to its own."""
    current = description(kind)
    names = current["upgrades"]
    if len(set(names)) < len(names) or not all(re.fullmatch(r"[\w-]+", x) for x in names):
        return f"Give each upgrade of {kind.__name__} its own name, of letters, digits, _ and -."
    if lost := set(listed["upgrades"]) - set(names):
        return f"Put back the upgrades {sorted(lost)} of {kind.__name__}: model files name them."
    fields = set(listed["fields"])
    for step in upgrades_of(kind):
        if step.name not in listed["upgrades"]:
            renamed = {step.rename.get(field, field) for field in fields}
            fields = (renamed | set(step.add)) - set(step.remove)
    added, removed = set(current["fields"]) - fields, fields - set(current["fields"])
    if added or removed:
        return (
            f"{kind.__name__} gained {sorted(added)} and lost {sorted(removed)} with no upgrade. "
            "Append Upgrade(name, rename=..., add=..., remove=...) to its _upgrades, as "
            f"docs/architecture.md shows, and run: {COMMAND}"
        )
    return None


def main(names):
    required, problems = json.loads(REQUIRED.read_text()), []
    for name in names:
        kind, versions = stored_class(name), listed_versions(name)
        if found := [problem for x in versions if (problem := missing_upgrade(kind, x))]:
            problems.append(found[0])
            continue
        if description(kind) not in versions:
            UNRELEASED.mkdir(exist_ok=True)
            (UNRELEASED / f"{name}.json").write_text(json.dumps(description(kind), indent=1) + "\n")
            print(f"Listed {name}.")
        if hasattr(kind, "get_params"):
            required[name] = required_attributes(name)
    # A sorted line for each class, so that changes to different classes merge.
    lines = [f' "{name}": {json.dumps(required[name])}' for name in sorted(required)]
    REQUIRED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    return "\n".join(problems) or None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or _OURS))
