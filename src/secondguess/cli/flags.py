"""Flags that mean the same in every command. A command takes a dataclass here as one argument."""

import csv
from dataclasses import dataclass, is_dataclass
from typing import Annotated, Any, Literal

from typer import Argument, BadParameter, CallbackParam, Context, Option

from secondguess.cli.output import Format, ReportFile, report_file
from secondguess.runtime.errors import OptionError, argument_for


def _check_jobs(jobs: int) -> int:
    if jobs == 0:
        raise BadParameter("Give a number of threads, or -1 for all cores.")
    return jobs


def unless_default(context: Context, flag: CallbackParam, value: str) -> str | None:
    """None for a flag that was not typed, whose default gives way to the objective."""
    source = context.get_parameter_source(str(flag.name))
    return None if source is not None and source.name == "DEFAULT" else value


def _text(metavar: str, help: str, *names: str) -> Any:
    return Option(*names, metavar=metavar, help=help, show_default=False)


def output(help: str) -> Any:
    return Option("--output", "-o", metavar="FILE", help=help)


TableFile = Annotated[
    str,
    Argument(
        metavar="FILE",
        help="A table, such as CSV, Excel, Parquet or shop.db#customers; - for standard input.",
    ),
]
ModelFile = Annotated[str, Argument(metavar="MODEL", help="A saved model.")]
ModelAndFile = Annotated[
    list[str],
    Argument(
        metavar="[MODEL] FILE",
        help="A saved model and rows that it has not seen; or a file with predictions in it.",
    ),
]
Seed = Annotated[int, Option(min=0, metavar="N", help="The seed of everything random.")]
Jobs = Annotated[
    int, Option(callback=_check_jobs, metavar="N", help="The number of threads; -1 for all cores.")
]
OutputFormat = Annotated[
    Format, Option("--format", case_sensitive=False, help="For people, programs or a document.")
]
Report = Annotated[
    ReportFile | None,
    Option(
        parser=str,
        callback=report_file,
        metavar="FILE.html",
        help="Also write the result as one page, with plots.",
    ),
]
Trusted = Annotated[
    list[str] | None, _text("TYPES", "Other libraries' types that the model's file may build.")
]
Store = Annotated[
    str | None, _text("FILE", "Keep finished folds in this SQLite file, and run only the rest.")
]
Scheduler = Annotated[
    str | None, _text("ADDRESS", "Work on this Dask cluster, such as tcp://10.0.0.5:8786.")
]
TrueValues = Annotated[
    str | None,
    _text("COLUMN", "The true values. By default, as named in training, or else the last column."),
]
Related = Annotated[
    list[str] | None,
    _text(
        "LINK",
        "A related table, as 'payments.csv, on=customer, time=paid at'; or a TOML file of links. "
        "Repeat it for more.",
    ),
]
Drop = Annotated[list[str] | None, _text("COLUMNS", "Columns to leave out.")]
Weight = Annotated[str | None, _text("COLUMN", "The column that says how much each row counts.")]
Rectifier = Annotated[
    str | None, _text("TEXT", "One more candidate for the correction, such as c45 or knn.")
]
Reference = Annotated[
    str | None, _text("FILE", "Rows to compare with, in place of those that the model keeps.")
]
Together = Annotated[
    str | None, _text("COLUMN", "Rows with the same value here belong together, as of one patient.")
]
By = Annotated[str | None, _text("COLUMN", "Give the figures for each value of this column too.")]
Samples = Annotated[
    int | None,
    Option(min=2, metavar="N", help="Samples for each row, where effects cannot be exact."),
]
Loss = Annotated[
    str | None,
    _text(
        "NAME|Q",
        "For a numeric target: squared, absolute, poisson, tweedie, tweedie=POWER, gamma, or a "
        "quantile such as 0.9.",
    ),
]
Exposure = Annotated[
    str | None, _text("COLUMN", "What predictions scale with, such as the years that a policy ran.")
]
Positive = Annotated[
    str | None,
    _text("CLASS", "The class for precision, recall, F1 and AUC. By default, the rarer of two."),
]


@dataclass(frozen=True)
class ProfileFlags:
    no_profile: Annotated[
        bool, Option("--no-profile", help="Keep not even summaries of the rows in the model file.")
    ] = False
    profile: Annotated[
        Literal["summaries", "rows"],
        Option(help="What the model file keeps of the rows. Anyone with it can read those."),
    ] = "summaries"

    def options(self) -> dict[str, Any]:
        if self.no_profile and self.profile == "rows":
            raise OptionError("Give --profile rows or --no-profile, not both.")
        return {"profile": "rows" if self.profile == "rows" else not self.no_profile}


@dataclass(frozen=True)
class ObjectiveFlags:
    positive: Positive = None
    threshold: Annotated[
        str | None,
        _text(
            "P|AIM",
            "Predict the positive class from this probability; from the best one for f1, "
            "balanced_accuracy, accuracy, kappa or mcc; or for "
            "precision=0.8, recall=0.9 or top=5%.",
        ),
    ] = None
    costs: Annotated[
        str | None,
        _text("MISS,ALARM|FILE", "What mistakes cost, such as 5,1, or a CSV file of a matrix."),
    ] = None


_DIRECTIONS = {"up": 1, "1": 1, "+1": 1, "down": -1, "-1": -1, "0": 0}


@dataclass(frozen=True)
class MonotoneFlags:
    monotone: Annotated[
        list[str] | None,
        _text(
            "COLUMN=WAY",
            "The only way in which the prediction, or the positive class, may go as a column "
            'rises: income=down,debt=up. Or categories, lowest first: "cut=Fair<Good<Ideal".',
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for item in split_commas(self.monotone):
            name, _, way = (part.strip() for part in item.partition("="))
            # Spaces tell the sign from one in a category, such as "< 1 year".
            order = [value.strip() for value in way.split(" < " if " < " in way else "<")]
            if not name or not (way.lower() in _DIRECTIONS or (order[1:] and all(order))):
                raise OptionError(
                    f'--monotone is like income=down, debt=up or "cut=Fair < Good", not {item!r}.'
                )
            if name in found:
                raise OptionError(f"--monotone names {name!r} twice. Give it one constraint.")
            found[name] = _DIRECTIONS.get(way.lower(), order)
        return {"monotone": found or None}


@dataclass(frozen=True)
class ReasonFlags:
    reason_groups: Annotated[
        list[str] | None,
        _text(
            "WORDS=COLUMNS",
            'Give these columns as one reason, as in "Spending has fallen=visits,spend_*". '
            "Repeat it for each reason.",
        ),
    ] = None
    not_reasons: Annotated[
        list[str] | None, _text("COLUMNS", "Columns that are never given as a reason.")
    ] = None

    def options(self) -> dict[str, Any]:
        groups: dict[str, list[str]] = {}
        for item in self.reason_groups or []:
            words, _, columns = (part.strip() for part in item.rpartition("="))
            if not (words and columns):
                raise OptionError(
                    f'--reason-groups is like "Spending has fallen=visits,spend", not {item!r}.'
                )
            groups.setdefault(words, []).extend(split_commas([columns]))
        return {"reason_groups": groups or None, "not_reasons": split_commas(self.not_reasons)}


@dataclass(frozen=True)
class GivenFlags:
    """Predictions that were made elsewhere, in place of a model."""

    predicted: Annotated[str | None, _text("COLUMN", "The column of predictions.")] = None
    probabilities: Annotated[
        list[str] | None,
        _text(
            "COLUMNS",
            "A column for each class, named for it as in p(yes), or given as CLASS=COLUMN. "
            "Of two classes, one will do.",
        ),
    ] = None

    def model_and_file(self, files: list[str], command: str) -> tuple[str | None, str]:
        """From the arguments ``[MODEL] FILE``."""
        has_predictions = self.predicted is not None or bool(self.probabilities)
        if len(files) == 1 and not has_predictions:
            from secondguess.io.served import is_log  # It is slow to import, for --help.

            has_predictions = is_log(files[0])
        if len(files) != (1 if has_predictions else 2):
            raise OptionError(
                f"Give a model and a file ({command} model.sg new.csv), or one file that holds "
                f"predictions ({command} scored.csv --target COLUMN --predicted COLUMN)."
                + " For several logs, put a pattern in quotes."
                * (len(files) > 2)
            )
        return files[0] if files[1:] else None, files[-1]


@dataclass(frozen=True)
class LabelFlags:
    labels: Annotated[
        str | None, _text("FILE", "The true values, in a table of their own. It needs --on.")
    ] = None
    on: Annotated[
        list[str] | None,
        _text("COLUMNS", "The key that joins the labels to the rows, such as id or 'id=loan id'."),
    ] = None


@dataclass(frozen=True)
class ColumnFlags:
    target: Annotated[
        str | None, _text("COLUMN", "The column to predict. By default, the last.")
    ] = None
    drop: Drop = None


@dataclass(frozen=True)
class PrepareFlags:
    as_is: Annotated[
        list[str] | None, _text("COLUMNS", "Columns not to drop, split or group in preparing.")
    ] = None
    text: Annotated[list[str] | None, _text("COLUMNS", "Columns to take as free text.")] = None
    no_prepare: Annotated[
        bool, Option("--no-prepare", help="Give the models every column as it is.")
    ] = False


@dataclass(frozen=True)
class TextFlags:
    ngrams: Annotated[
        str | None, _text("all|words", "What is read of text. A model of words can be exported.")
    ] = None
    embed: Annotated[
        str | None,
        _text(
            "[MODEL]",
            "Also read text through a pretrained sentence model: a folder, or a name on the "
            "Hugging Face hub. With neither, a small one of English is downloaded.",
        ),
    ] = None

    def options(self) -> dict[str, Any]:
        return {"ngrams": self.ngrams, "embed": True if self.embed == "" else self.embed}


@dataclass(frozen=True)
class ReadFlags:
    query: Annotated[
        str | None, _text("SQL", "What to read from a database: a table, a SELECT or a .sql file.")
    ] = None
    no_header: Annotated[
        bool, Option("--no-header", help="The first row is data: columns are column1, column2, ...")
    ] = False
    separator: Annotated[str | None, _text("SIGN", "What stands between cells.")] = None
    decimal: Annotated[Literal[".", ","] | None, _text(".|,", "The decimal sign.")] = None
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, Option(case_sensitive=False, help="How to read 01/02/2024.")
    ] = None
    encoding: Annotated[str, Option(metavar="NAME", help="The text's encoding.")] = "utf-8"
    sheet: Annotated[str | None, _text("NAME", "The sheet of a workbook, or its number.")] = None
    missing: Annotated[list[str] | None, _text("MARKERS", "Text that means a missing value.")] = (
        None
    )
    nominal: Annotated[
        list[str] | None,
        _text("COLUMNS", "Columns to read as categories. A target is then classes."),
    ] = None
    numeric: Annotated[
        list[str] | None,
        _text("COLUMNS", "Columns to read as numbers. A target is then a quantity."),
    ] = None
    quotes: Annotated[
        bool | None,
        Option(
            "--quotes/--no-quotes", help="Quotes enclose cells, or are text.", show_default=False
        ),
    ] = None
    skip_rows: Annotated[
        int, Option(min=0, metavar="N", help="Lines to leave out above the table.")
    ] = 0
    skip_footer: Annotated[
        int, Option(min=0, metavar="N", help="Lines of notes to leave out under the table.")
    ] = 0


Gap = Annotated[str | None, _text("SPAN", "How long a row's label takes to be known, such as 90d.")]


@dataclass(frozen=True)
class SplitFlags:
    group: Annotated[
        str | None, _text("COLUMN", "Keep rows with the same value here in the same fold.")
    ] = None
    time: Annotated[
        str | None, _text("COLUMN", "Train only on rows that are earlier by this column.")
    ] = None
    in_order: Annotated[
        bool, Option("--in-order", help="Train only on rows that are earlier in the file.")
    ] = False
    gap: Gap = None
    no_group: Annotated[
        bool, Option("--no-group", help="Look for no groups: new rows will be of the same ones.")
    ] = False
    no_time: Annotated[
        bool, Option("--no-time", help="Look for no time order: new rows will be no later.")
    ] = False

    def options(self) -> dict[str, Any]:
        if self.in_order and self.time is not None:
            raise OptionError("--time and --in-order each set the order of rows. Choose one.")
        keys: dict[str, Any] = {"groups": self.group, "time": self.in_order or self.time}
        for name, flag, is_off in [
            ("groups", "group", self.no_group),
            ("time", "time", self.no_time),
        ]:
            if is_off and keys[name] is not None:
                raise OptionError(f"--no-{flag} contradicts another flag. Leave one out.")
            keys[name] = False if is_off else keys[name]
        return keys | ({} if self.gap is None else {"gap": self.gap})


@dataclass(frozen=True)
class FoldFlags(SplitFlags):
    folds: Annotated[
        int | None, Option(min=2, metavar="N", help="The number of folds.", show_default=False)
    ] = None
    repeats: Annotated[
        int, Option(min=1, metavar="N", help="How many times to cross-validate.")
    ] = 1

    def options(self) -> dict[str, Any]:
        return {"cv": self.folds, "n_repeats": self.repeats, **super().options()}


def keywords(flags: dict[str, Any], *own: str) -> dict[str, Any]:
    """A command's ``locals()`` as its function's arguments, but for those that are its ``own``."""
    found: dict[str, Any] = {}
    for name, value in flags.items():
        if hasattr(value, "options"):
            found |= value.options()
        elif name in ("files", "format", "report", *own):
            continue
        elif is_dataclass(value):
            found |= keywords(vars(value))
        elif name.startswith("no_"):
            found[name.removeprefix("no_")] = not value
        else:
            argument = "X" if name == "file" else argument_for(name).partition("=")[0]
            is_list = name == "trusted" or (
                isinstance(value, list) and name not in ("file", "related")
            )
            found[argument] = split_commas(value) if is_list else value
    return found


def split_commas(values: list[str] | None) -> tuple[str, ...]:
    """The items of a flag that may repeat or hold a list. Double quotes protect a comma."""
    lines = (line for value in values or [] for line in value.splitlines(keepends=True))
    return tuple(item for row in csv.reader(lines, skipinitialspace=True) for item in row if item)
