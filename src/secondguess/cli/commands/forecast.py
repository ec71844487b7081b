"""``secondguess forecast``."""

from enum import StrEnum
from typing import Annotated

from typer import Option

from secondguess.cli import flags
from secondguess.cli.output import show
from secondguess.runtime.errors import OptionError, notice


class CellKind(StrEnum):
    GRU = "gru"
    ELMAN = "elman"
    JORDAN = "jordan"


def forecast(
    file: flags.TableFile,
    *,
    columns: flags.ColumnFlags,
    horizon: Annotated[int, Option(min=1, metavar="N", help="How many steps to forecast.")] = 12,
    time: Annotated[
        str | None,
        Option(metavar="COLUMN", help="The column of dates or years. By default, it is found."),
    ] = None,
    window: Annotated[
        int | None,
        Option(min=1, metavar="N", help="How many steps the network reads. Usually 30 or more."),
    ] = None,
    season: Annotated[
        int | None,
        Option(min=2, metavar="N", help="The steps in a season. By default, from the dates."),
    ] = None,
    cell: Annotated[
        CellKind, Option(case_sensitive=False, help="The kind of recurrent network.")
    ] = CellKind.GRU,
    seed: flags.Seed = 0,
    jobs: flags.Jobs = -1,
    format: flags.OutputFormat = flags.Format.TEXT,
    report: flags.Report = None,
    reading: flags.ReadFlags,
) -> None:
    """Continue a series with a recurrent network, and backtest it.

    The file has a row for each step. Its other columns are further inputs, unless dropped.
    """
    from secondguess.cli.tables import column_names, read_settings
    from secondguess.io.reading import read_file
    from secondguess.learners.neural.recurrent import RecurrentRegressor
    from secondguess.workflows.forecast import run as forecasting
    from secondguess.workflows.forecast.timeline import lay_out

    drop = flags.split_commas(columns.drop)
    frame = read_file(file, read_settings(reading, drop)).frame
    dropped = column_names(file, frame, drop)
    named = column_names(file, frame, () if columns.target is None else (columns.target,))
    frame = frame.drop(columns=dropped)
    if not frame.shape[1] or set(named) & set(dropped):
        raise OptionError("The column to forecast cannot be dropped.")
    if named:
        target = named[0]
    else:
        target = [*frame, *frame.select_dtypes("number").columns.drop(time, errors="ignore")][-1]
        notice(f"The target is {target!r}. Choose another with --target.")
    model = RecurrentRegressor(cell=cell.value, random_state=seed)
    result = forecasting.forecast(
        lay_out(frame, target, time), model, horizon, window=window, season=season, n_jobs=jobs
    )
    show(result._document(), format, report)
