"""Every row of a large table, prepared as the sample was and stored in blocks for boosting."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from secondguess.core.estimators.exposure import as_rates, find_exposure
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.profile import (
    row_hashes,
)
from secondguess.ensembles.auto.pairs import paired_examples
from secondguess.io.parts import Part
from secondguess.io.sampling import sampling_keys, with_numeric_target
from secondguess.learners.boosted_trees.large import Packer, Stored
from secondguess.learners.boosted_trees.shards import Block, Shard
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.dask_processes import folder_of
from secondguess.table.encoding import as_pandas
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.workflows.train.barring import Barring
from secondguess.workflows.train.table_parts import TableParts


def exposures_of(model: PreparedModel, table: Table) -> Floats:
    """What the model multiplies its estimator's outputs by."""
    return model._from_estimator(table, np.ones((len(table), 1)))[:, 0]


@dataclass(frozen=True, eq=False)
class Learning:
    """Rows of the model's columns and classes, as the pool's members get them."""

    model: PreparedModel
    pool: Any
    class_factors: Floats | None
    blanked: tuple[int, ...] = ()

    def of(self, rows: Examples) -> Examples:
        model, auto = self.model, self.model.estimator_
        if model._exposure_column is not None:
            find_exposure(rows, model._exposure_column)
            rows = as_rates(rows, exposures_of(model, rows.table))
        table = _unread(auto.preparer_, _unread(model.preparer_, rows.table))
        table = table.conform(auto.preparer_._learner_schema()).without(self.pool._hidden)
        rows = replace(rows, table=table, constraints=auto.constraints_)
        if self.class_factors is not None:
            rows = rows.with_weights(rows.weights * self.class_factors[rows.y])
        rows = rows if rows.is_numeric else self.pool._among_present(rows)
        return with_blanks(paired_examples(rows, self.pool.pairs_), self.blanked)

    def learnable(self, rows: Examples) -> tuple[Examples, Mask]:
        """With the model's classes, and which have a weight and a class that the pool knows."""
        model, has_weight = self.model, rows.weights > 0
        if model._is_numeric:
            rows = with_numeric_target(rows)
            loss = model.estimator_._loss
            if rows.y.any() or (len(rows) and loss.name == "gamma"):  # One part may have only 0s.
                loss.check_target(model.target_.name, rows.y)
            return rows, has_weight
        y = model.target_.codes_of(rows.target.values)[rows.y]
        return rows.with_target(model.target_, y), has_weight & np.isin(y, self.pool.present_)


def with_blanks(rows: Examples, columns: tuple[int, ...]) -> Examples:
    if not columns:
        return rows
    cells = rows.table.cells.copy()
    cells[:, columns] = 0
    return rows.with_table(Table(rows.table.schema, cells))


def _unread(preparer: TablePreparer, table: Table) -> Table:
    """Prepared, with zeros for the scores of text, whose models saw the held-out rows."""
    zeros = {
        at: [np.zeros((len(table), len(x.columns("")))) for x in scores]
        for at, scores in preparer.scores_.items()
    }
    return preparer._for_learner(table, cells=zeros)


@dataclass(frozen=True, eq=False)
class Packing:
    """Only this ``share`` of the rows is used. Hashes up to ``limit`` make the fingerprint."""

    learning: Learning
    barrings: list[Barring]
    packer: Packer
    share: float
    limit: int

    def __call__(self, part: Part) -> tuple[int, Block, np.ndarray] | None:
        model, X = self.learning.model, as_pandas(part.X)
        positions = Table(Schema((Column("row"),)), np.arange(len(X), dtype=float)[:, None])
        rows, is_used = self.learning.learnable(part.labelled(positions))
        keys = sampling_keys(part.position, len(rows))
        if not (is_used := is_used & (keys < self.share)).any():
            return None
        rows = rows.take(is_used)
        X = X if len(rows) == len(X) else X.iloc[rows.table.codes(0)]
        rows = rows.with_table(model._encode(X))
        hashes = row_hashes(model._prepared(rows.table))
        barred, folds = zip(
            *(x.of(rows, X, keys[is_used], hashes) for x in self.barrings), strict=True
        )
        block = self.packer.block(self.learning.of(rows), folds[0], np.hstack(barred))
        return part.position, block, hashes[hashes <= self.limit]


def store_blocks(
    parts: TableParts, packing: Packing, shards: Any, client: Any
) -> Iterator[tuple[Stored, np.ndarray]]:
    """A Dask frame's rows stay with their workers. A file's are dealt out to any."""
    if client is None:
        yield from filter(None, parts.map(partial(_keep, packing, lambda: ("", shards.shard))))
    elif parts.frame is not None:
        here = partial(_shard_of_this_worker, shards.name)
        yield from filter(None, parts.map(partial(_keep, packing, here)))
    else:
        client.wait_for_workers(1)
        workers = sorted(client.nthreads())
        for number, block, hashes in filter(None, parts.map(packing)):
            shards.call("add", {(place := workers[number % len(workers)]): (number, block)})
            yield _stored(place, number, block), hashes


def _keep(packing: Packing, here: Any, part: Part) -> tuple[Stored, np.ndarray] | None:
    if (packed := packing(part)) is None:
        return None
    (place, shard), (number, block, hashes) = here(), packed
    shard.add(number, block)
    return _stored(place, number, block), hashes


def _stored(place: str, number: int, block: Block) -> Stored:
    return Stored(place, number, len(block.y), np.count_nonzero(~block.barred, axis=0))


def _shard_of_this_worker(name: str) -> tuple[str, Shard]:
    from distributed import get_worker

    return get_worker().address, Shard(folder_of(name, get_worker()))
