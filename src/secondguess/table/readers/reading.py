"""From a file to a DataFrame."""

import gzip
import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from secondguess.arrays import Floats
from secondguess.table.readers.arff.rows import read_arff
from secondguess.table.readers.settings import Conventions, Precedent, ReadSettings


class Reading(NamedTuple):
    frame: pd.DataFrame
    weights: Floats | None  # None unless an ARFF file weighs its rows
    conventions: Conventions


def read_table(source: Any, *, return_weights: bool = False, **options: Any) -> Any:
    """Read an ARFF or CSV file."""
    frame, weights, _ = read_file(source, ReadSettings(**options))
    if return_weights:
        return frame, np.ones(len(frame)) if weights is None else weights
    return frame


def read_file(source: Any, settings: ReadSettings, like: Precedent | None = None) -> Reading:
    """Read a file, with the conventions that it turned out to follow."""
    data = Path(source).read_bytes()
    if data.startswith(b"\x1f\x8b"):
        data = gzip.decompress(data)
    weights = None
    if ".arff" in Path(source).suffixes:
        frame, weights = read_arff(data.decode(settings.encoding, "surrogateescape"), str(source))
    else:
        frame = pd.read_csv(
            io.BytesIO(data),
            sep=settings.separator or (";" if b";" in data[:200] else ","),
            header=0 if settings.header else None,
            na_values=["?"],
            skipinitialspace=True,
            low_memory=False,
        )
        if not settings.header:
            frame.columns = [f"column{position + 1}" for position in frame.columns]
    return Reading(frame, weights, Conventions(tuple(frame.columns), settings.header))
