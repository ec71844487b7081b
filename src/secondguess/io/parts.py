"""Training rows that come in parts: the batches of a file, or the partitions of a Dask frame."""

import os
from collections.abc import Callable, Iterator
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
import pandas as pd

from secondguess.io.settings import ReadSettings
from secondguess.runtime.arrays import Floats
from secondguess.runtime.errors import DataError, OptionError, without_notices
from secondguess.table.examples import (
    Examples,
    encode_numeric_target,
    encode_target,
    encode_weights,
)
from secondguess.table.schema import find_columns
from secondguess.table.table import Table

Result = TypeVar("Result")


class Part(NamedTuple):
    position: int
    X: pd.DataFrame
    y: pd.Series
    weights: Any = None
    # Codes that mean the same group in every part.
    groups: Any = None
    times: Floats | None = None
    # Whether ``y`` holds numbers, and not classes.
    numeric: bool = False

    def labelled(self, table: Table) -> Examples:
        """The rows that have a target, given ``X`` encoded. There may be none."""
        target, y = encode_numeric_target(self.y) if self.numeric else encode_target(self.y)
        is_weightless = self.weights is not None and not np.any(self.weights)
        weights = np.zeros(len(y)) if is_weightless else encode_weights(self.weights, len(y))
        examples = Examples(table, target, y, weights, self.groups, self.times)
        is_missing = np.isnan(y) if self.numeric else y < 0
        return examples.take(~is_missing) if is_missing.any() else examples


class Parts(Protocol):
    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        """Work on each part that has rows, and join the results in order."""


class FileParts:
    """A file that can be read again and again. ``settings.ignored`` columns are dropped."""

    def __init__(self, path: str | os.PathLike[str], target: str, settings: ReadSettings) -> None:
        is_path = isinstance(path, str | os.PathLike) and path != "-"
        if not is_path or Path(path).is_fifo():
            raise OptionError("The rows are read twice, so give a file's path and not a stream.")
        self.path, self.target, self.settings = path, target, settings
        self._was_read = False

    def __iter__(self) -> Iterator[Part]:
        from secondguess.io.batches import read_batches  # Slow to import.

        batches = read_batches(self.path, self.settings)
        was_read, self._was_read = self._was_read, True
        for position, batch in enumerate(_quietly(batches) if was_read else batches):
            frame = batch.frame
            try:
                names = frame.columns[
                    find_columns([self.target, *self.settings.ignored], list(frame))
                ]
            except DataError as error:
                raise DataError(f"{self.path}: {error}") from None
            yield Part(position, frame.drop(columns=names), frame[names[0]], batch.weights)

    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        return reduce(join, map(work, self))


class DaskParts:
    """``y`` and ``weights`` are Dask series that line up with ``X``, or names of its columns."""

    def __init__(self, X: Any, y: Any, weights: Any) -> None:
        self.frame, self.names = X, []
        for role, given in [("y", y), *([] if weights is None else [("sample_weight", weights)])]:
            if isinstance(given, str):
                self.names.append(X.columns[find_columns([given], list(X.columns))[0]])
            elif hasattr(given, "dask") and getattr(given, "ndim", 0) == 1:
                self.names.append(f"\0{role}")
                self.frame = self.frame.assign(**{self.names[-1]: given})
            else:
                raise DataError(
                    f"With a Dask frame, {role} must be a Dask series or a column's name, "
                    f"not a {type(given).__name__}."
                )
        self.target = y if isinstance(y, str) else y.name

    def reduce(
        self, work: Callable[[Part], Result], join: Callable[[Result, Result], Result]
    ) -> Result:
        from dask import delayed

        names, target = self.names, self.target

        def work_on(position: int, frame: pd.DataFrame) -> Result | None:
            y, *weights = (frame[name] for name in names)
            part = Part(position, frame.drop(columns=names), y.rename(target), *weights)
            return work(part) if len(frame) else None

        def join_some(*results: Result | None) -> Result | None:
            present = [result for result in results if result is not None]
            return reduce(join, present) if present else None

        tasks = [delayed(work_on)(*numbered) for numbered in enumerate(self.frame.to_delayed())]
        while len(tasks) > 1:
            tasks = [delayed(join_some)(*tasks[i : i + 4]) for i in range(0, len(tasks), 4)]
        if (result := tasks[0].compute()) is None:
            raise DataError("The table has no rows. At least one is needed.")
        return result


def _quietly(items: Iterator[Result]) -> Iterator[Result]:
    with without_notices():
        yield from items
