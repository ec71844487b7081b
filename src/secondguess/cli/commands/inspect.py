"""``secondguess inspect``."""

from secondguess.cli import flags
from secondguess.cli.output import show


def inspect(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    format: flags.OutputFormat = flags.Format.TEXT,
    preparing: flags.PrepareFlags,
    reading: flags.ReadFlags,
) -> None:
    """Show a table's columns and classes, and what may mislead.

    It counts duplicates, warns of columns that give the target away, and says what training would
    do with identifiers, dates, rare values and free text.
    """
    from secondguess.cli.tables import read_labelled
    from secondguess.workflows.inspect.document import inspection_document
    from secondguess.workflows.inspect.run import inspect_table

    table = read_labelled(file, columns, reading)
    inspection = inspect_table(table.X, table.y, table.weights, preparing.preparer(columns))
    show(inspection_document(inspection), format)
