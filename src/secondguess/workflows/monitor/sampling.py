"""A uniform sample of a table of any size, and another of its labelled rows."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.datasets import Dataset, Input
from secondguess.io.reservoir import Reservoir, likely_share
from secondguess.io.settings import SAMPLING_WEIGHT, Conventions
from secondguess.io.signature import Signature
from secondguess.runtime.arrays import Indices, Mask
from secondguess.runtime.dask_cluster import computed
from secondguess.runtime.errors import DataError, counted
from secondguess.table.encoding import as_pandas
from secondguess.table.schema import LabelIndex

MAX_SAMPLED, MAX_LABELLED = 50_000, 20_000
MAX_CELLS = 2**22


@dataclass(frozen=True, eq=False)
class DrawnRows:
    """Some of ``n_rows`` rows, in their order. ``frame`` has every column, as it was spelled.

    The rows that have a target are drawn apart too, as ``labelled``, since they may be few.
    """

    X: pd.DataFrame
    y: pd.Series | None
    frame: pd.DataFrame
    positions: Indices
    n_rows: int
    conventions: Conventions
    labelled: "DrawnRows | None" = None


def draw_new_rows(
    new: Input, signature: Signature, to_label: int | None, rng: np.random.Generator
) -> DrawnRows:
    """Rows ``to_label`` must keep their spelling."""
    if new.is_partitioned:
        return _draw_from_partitions(new, signature, rng, to_label or 1)
    batches = _batches(new.streamed(), signature, bool(to_label))
    return draw_sample(batches, new.is_file, rng, to_label or 1)


def draw_sample(
    batches: Iterable[Dataset], is_file: bool, rng: np.random.Generator, at_least: int = 1
) -> DrawnRows:
    """A file's rows are indexed by their position."""
    both = Reservoir(rng), Reservoir()
    return _drawn_rows(*both, _fill(*both, batches, at_least)[1], is_file)


def _draw_from_partitions(
    new: Input, signature: Signature, rng: np.random.Generator, at_least: int
) -> DrawnRows:
    """Each partition of a Dask frame sends only its share of the sample."""
    frame, seed = new.source, int(rng.integers(2**32))
    target = new.target or (signature.target and signature.target.name)
    n_rows = n_labelled = computed(frame.shape[0])
    if (at := LabelIndex(list(frame.columns)).find(target)) >= 0:
        y = frame[frame.columns[at]]
        n_labelled = computed((y.notnull() & (y.astype(str) != "")).sum())
    shares = (
        likely_share(max(MAX_SAMPLED, at_least), n_rows),
        likely_share(MAX_LABELLED, n_labelled),
    )

    def draw(position: int, rows: Input) -> tuple[Reservoir, Reservoir, int, Conventions]:
        random = np.random.default_rng([seed, position])
        own = Reservoir(random, shares[0]), Reservoir(random, shares[1])
        return *own, *_fill(*own, _batches(rows, signature, False), at_least)

    of_all, of_labelled, conventions = Reservoir(), Reservoir(), Conventions()
    for some, labelled, size, conventions in new.over_partitions(draw):  # noqa: B007
        of_all.merge(some, size)
        of_labelled.merge(labelled, min(size, MAX_LABELLED))
    return _drawn_rows(of_all, of_labelled, conventions, is_file=False)


def _fill(
    of_all: Reservoir, of_labelled: Reservoir, batches: Iterable[Dataset], at_least: int
) -> tuple[int, Conventions]:
    """Gives the sample's size, and the rows' spelling."""
    size, conventions = at_least, Conventions()
    for data in batches:
        parts, conventions = _parts(data), data.signature.conventions
        size = max(min(MAX_SAMPLED, MAX_CELLS // max(parts[0].shape[1], 1)), at_least)
        of_all.add(parts, size)
        if data.y is not None:
            of_labelled.add(parts, min(size, MAX_LABELLED), has_label(parts[-1].iloc[:, 0]))
    return size, conventions


def _drawn_rows(
    of_all: Reservoir, of_labelled: Reservoir, conventions: Conventions, is_file: bool
) -> DrawnRows:
    if not of_all.n_rows:
        raise DataError("The table has no rows. At least one is needed.")

    def drawn(held: Reservoir) -> DrawnRows:
        frame, X, *y = [x.set_axis(held.positions) for x in held.parts] if is_file else held.parts
        target = y[0].iloc[:, 0] if y else None
        return DrawnRows(X, target, frame, held.positions, held.n_rows, conventions)

    return replace(drawn(of_all), labelled=drawn(of_labelled) if of_labelled else None)


def column_named(frame: pd.DataFrame, name: Any) -> pd.Series | None:
    at = -1 if name is None else LabelIndex(list(frame)).find(name)
    return frame.iloc[:, at] if at >= 0 else None


def has_label(y: pd.Series) -> Mask:
    return np.asarray(y.notna() & ~y.isin([""]), bool)


def some_of(rows: Indices, size: int, rng: np.random.Generator) -> Indices:
    """At most ``size`` of these positions, in their order."""
    return rows if len(rows) <= size else np.sort(rng.choice(rows, size, replace=False))


def _parts(data: Dataset) -> list[pd.DataFrame]:
    frame, X = as_pandas(data.frame), as_pandas(data.X)
    if data.kept is not None and len(data.kept.columns):
        frame = frame.assign(**dict(data.kept.items()))
    if data.y is None:
        return [frame, X]
    y = data.y if isinstance(data.y, pd.Series) else pd.Series(list(data.y))
    if len(y) != len(X):
        raise DataError(f"The reference has {counted(len(X), 'row')}, but y has {len(y):,}.")
    return [frame, X, y.to_frame(y.name or "class")]


def _batches(new: Input, signature: Signature, keeps_spelling: bool) -> Iterator[Dataset]:
    is_copied = keeps_spelling and new.is_file and signature.schema.named
    keep, unweighted = (
        signature.schema.names if is_copied else None,
        replace(signature, weight_column=None),
    )
    for batch in new.batches_like(unweighted, needs_target=False, keep=keep):
        if new.labels and new.labels.has_weights:
            batch = replace(batch, frame=batch.frame.assign(**{SAMPLING_WEIGHT: batch.weights}))
        elif new.has_sampling_weights:
            raise DataError(
                "These rows were picked for labelling, so they are no fair sample to monitor. "
                "Give them, with their labels, to evaluate or correct."
            )
        yield batch
