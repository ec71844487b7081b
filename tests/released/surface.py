"""What the manual shows, as a set of lines. A later version may add lines, and loses none."""

import contextlib
import csv
import enum
import inspect
import io
import json
import re
import shlex
import typing
from pathlib import Path

import numpy as np
import pandas as pd
import typer

import secondguess as sg
from secondguess.cli.app import make_app
from secondguess.cli.main import run
from secondguess.model_text.names import CLASS_NAMES
from secondguess.report.result import Result

ROOT = Path(__file__).parents[2]
TRAIN = "train rows.csv --target class --model nb"
# Each is run with --format csv and --format json. A new command needs a line.
OUTPUTS = [
    "inspect rows.csv --target class",
    TRAIN,
    f"{TRAIN} --costs 5,1 -o costs.sg",
    "predict model.sg rows.csv",
    "predict model.sg rows.csv --keep size --probabilities",
    "evaluate model.sg rows.csv",
    "evaluate costs.sg rows.csv",
    "explain model.sg",
    "explain model.sg rows.csv",
    "explain model.sg rows.csv --row 1",
    "audit model.sg new.csv --rectifier nb",
    "compare rows.csv --target class --models nb,aode --folds 2",
    "compare rows.csv new.csv --target class --models nb,aode --folds 2",
    "tune rows.csv --target class --model nb --option alpha=1,2 --folds 2",
    "reproduce . --models aode+c45+append",
    "cluster rows.csv --clusters 2 --shape 2x2",
    "forecast series.csv --target sales --horizon 2 --window 3",
    "predict model.sg rows.csv --coverage 0.8 --reasons 1",
    "export model.sg -o model.onnx",
    "monitor model.sg new.csv",
    "correct model.sg new.csv --effort quick",
    "train rows.csv --target size --model linear -o size.sg",
    "predict size.sg rows.csv --coverage 0.8",
    "evaluate size.sg new.csv",
    "audit size.sg new.csv",
    "evaluate model.sg costs.sg new.csv",
    f"{TRAIN} --related 'colours.csv, on=colour' -o related.sg",
]
# These have no --format, and print CSV.
TABLES = ["features related.sg rows.csv --related colours.csv"]
BASES = {"BaseEstimator", "ClassifierMixin", "RegressorMixin", "TransformerMixin", "ValueError"}
STATUSES = [
    "--version",
    "--help",
    "no-such-command",
    "inspect rows.csv --no-such-flag",
    "inspect absent.csv",
    "predict rows.csv rows.csv",
    "train rows.csv --target absent --model nb",
    f"{TRAIN} -o absent/model.sg",
    "compare rows.csv --target class --models nb,costs(nb,costs=[[0,1,1],[1,0,1],[1,1,0]])",
]


def _parameters(name, function):
    for position, x in enumerate(inspect.signature(function).parameters.values()):
        if x.name == "self":
            continue
        if x.kind in (x.POSITIONAL_ONLY, x.POSITIONAL_OR_KEYWORD):
            yield f"{name}({x.name}) is at position {position}"
        if x.kind in (x.KEYWORD_ONLY, x.POSITIONAL_OR_KEYWORD):
            yield f"{name}({x.name}) is a keyword"
        if x.kind in (x.VAR_POSITIONAL, x.VAR_KEYWORD):
            yield f"{name} takes {x.kind.description} arguments"
        elif x.default is x.empty:
            yield f"{name}({x.name}) is required"
        else:
            yield f"{name}({x.name}) defaults to {x.default!r}"


def _members(name, kind):
    for base in kind.__mro__[1:]:
        if base.__name__ in BASES:
            yield f"{name} is a {base.__name__}"
    ours = [base for base in kind.__mro__ if base.__module__.startswith("secondguess")]
    for member in {x for base in ours for x in vars(base) if not x.startswith("_")}:
        value = inspect.getattr_static(kind, member)
        documented = inspect.getdoc(value) or member.startswith(("fit", "predict", "transform"))
        # A method or a property, but for those that scikit-learn makes to route metadata.
        if hasattr(value, "__get__") and documented and not member.endswith("_request"):
            yield f"{name}.{member}"
            if inspect.isfunction(getattr(kind, member)):
                yield from _parameters(f"{name}.{member}", getattr(kind, member))
    section = inspect.getdoc(kind).partition("Attributes\n----------\n")[2]
    code = re.sub(r'(?s)""".*?"""', "", "".join(map(inspect.getsource, ours)))
    for heading in re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?$", section.split("\n---")[0], re.M):
        for attribute in heading.split(", "):
            if hasattr(kind, attribute) or re.search(rf"(self\.|\n    ){attribute}\b", code):
                yield f"{name}.{attribute}"


def python_surface():
    public = {f"sg.{name}": getattr(sg, name) for name in sg.__all__}
    public |= {f"sg.plots.{name}": getattr(sg.plots, name) for name in sg.plots.__all__}
    for name, value in public.items():
        yield name
        is_class = inspect.isclass(value)
        if is_class:
            yield from _members(name, value)
        # Users never call these constructors.
        if not (is_class and issubclass(value, Exception | Result)):
            yield from _parameters(name, value)
    for name in CLASS_NAMES:
        yield f"model text {name} is {CLASS_NAMES[name].rpartition(':')[2]}"


def _choices(annotation):
    if inspect.isclass(annotation) and issubclass(annotation, enum.Enum):
        return [member.value for member in annotation]
    if typing.get_origin(annotation) is typing.Literal:
        return typing.get_args(annotation)
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]


def flag_surface():
    for name, command in typer.main.get_command(make_app()).commands.items():
        yield f"secondguess {name}"
        parameters = inspect.signature(command.callback).parameters
        for position, x in enumerate(command.params):
            flags = [flag for flag in x.opts + x.secondary_opts if flag.startswith("-")]
            for flag in flags or [f"argument {position + 1}"]:
                label = f"secondguess {name} {flag}"
                yield label
                default = getattr(x.default, "value", x.default)
                yield f"{label} " + ("is required" if x.required else f"defaults to {default!r}")
                if flags:
                    yield f"{label} takes {'no' if x.is_flag else 'a'} value"
                if x.multiple or x.nargs == -1:
                    yield f"{label} repeats"
                for choice in _choices(parameters[x.name].annotation):
                    yield f"{label} accepts {choice}"


def _write_tables():
    random = np.random.RandomState(0)
    for name in ["new.csv", "rows.csv"]:
        size, colour = random.normal(size=80).round(2), random.choice(["red", "blue"], 80)
        is_yes = size + random.normal(size=80) > 0.3
        if name == "new.csv":  # An audit lists labels that are wrong, and not those just unlikely.
            is_yes = (size > 0.3) ^ (np.arange(80) % 10 == 0)
        label = np.where(is_yes, "yes", "no")
        rows = pd.DataFrame({"size": size, "colour": colour, "class": label})
        rows.to_csv(name, index=False)
    with open("iris.arff", "w") as file:  # noqa: PTH123
        file.write("@relation iris\n@attribute size numeric\n@attribute colour {red,blue}\n")
        file.write("@attribute class {yes,no}\n@data\n" + rows.to_csv(index=False, header=False))
    pd.DataFrame({"colour": ["red", "blue"], "price": [2, 3]}).to_csv("colours.csv", index=False)
    pd.DataFrame({"sales": np.sin(np.arange(40)).round(2)}).to_csv("series.csv", index=False)


def _run(line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        return run(shlex.split(line)), out.getvalue()


def _keys(value):
    """The manual gives the keys of a list of rows, and these three of any other result."""
    if isinstance(value, list):
        return [f"[].{key}" for key in value[0]]
    return [f".{key}" for key in ("finding", "notes", "results") if key in value]


def output_surface():
    """Runs each command, on small tables that it writes into the working directory."""
    _write_tables()
    for line in OUTPUTS:
        for form in ["csv", "json"]:
            status, out = _run(f"{line} --format {form}")
            yield f"`{line} --format {form}` exits with {status}"
            if status == 0 and form == "csv":
                for column in next(csv.reader(io.StringIO(out)), []):
                    yield f"`{line}` has the CSV column {column}"
            elif status == 0:
                yield from (f"`{line}` has the JSON key {key}" for key in _keys(json.loads(out)))
    for line in TABLES:
        status, out = _run(line)
        yield f"`{line}` exits with {status}"
        yield from (f"`{line}` has the CSV column {x}" for x in next(csv.reader(io.StringIO(out))))
    for line in STATUSES:
        yield f"`{line}` exits with {_run(line)[0]}"


PARTS = {"python": python_surface, "flags": flag_surface, "outputs": output_surface}


def code_in_manual():
    """The code in the manual's pages and in the docstrings of the public names."""
    texts = [x.read_text("utf-8") for x in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]]
    texts += [inspect.getdoc(getattr(sg, name)) or "" for name in sg.__all__]
    return "\n".join(x[2] for text in texts for x in re.finditer(r"(?s)(`+)(.+?)\1", text))


def is_shown(line, code):
    """A column or a flag is promised only if the manual names it. ``predict`` promises all."""
    named = re.search(r"^`(?!predict).* CSV column (.+)|^secondguess \w+ (-\S+)", line)
    return not named or bool(re.search(rf"(?<![\w-]){re.escape(named[named.lastindex])}\b", code))


def broken_promises(released, current):
    """Lines that were lost, and new required parameters of what was released."""
    required = {line for line in released | current if line.endswith(" is required")}
    owner = re.compile(r"(\(\w+\)| -\S+| argument \d+) is required")
    newly_required = {x for x in required - released if owner.sub("", x) in released}
    # An argument that repeats takes the place of those after it.
    ends = [x.removesuffix("1 repeats") for x in current if x.endswith(" argument 1 repeats")]
    later = {x for x in released if x.startswith(tuple(f"{end}2" for end in ends))}
    return sorted((released - current - required - later) | newly_required)
