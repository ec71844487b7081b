"""``secondguess inspect``."""

import secondguess as sg
from secondguess.cli import flags
from secondguess.cli.output import show


def inspect(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    format: flags.OutputFormat = "text",
    report: flags.Report = None,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Show a table's columns and target, and what may mislead.

    It counts duplicates, warns of groups, drift and columns that give the target away, and says
    what training would do with identifiers, dates, rare values and free text.
    """
    show(sg.inspect(**flags.keywords(locals())), format, report)
