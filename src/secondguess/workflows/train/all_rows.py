"""Giving ``auto``, once fitted on a sample, boosted trees that learn from all rows of the table.

Some of the sample's rows are kept from those trees, with all that would give them away. The pool's
outputs for them are out of fold already, so they weigh the two, and give the scores.
"""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import psutil
from joblib import effective_n_jobs

from secondguess.core.estimators.class_weights import weigh_classes
from secondguess.core.estimators.exposure import as_rates, find_exposure
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.profile import (
    Fingerprint,
    fingerprint_of_some,
    hash_limit,
    row_hashes,
)
from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto import roster
from secondguess.ensembles.auto.candidates import Task, shape_of
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.joining import add_member
from secondguess.ensembles.auto.pairs import paired_examples
from secondguess.ensembles.auto.pool import ClassTask
from secondguess.ensembles.auto.regressor import NumberTask
from secondguess.io.parts import Part
from secondguess.io.sampling import sampling_keys, with_numeric_target
from secondguess.learners.boosted_trees.large import LargeBoosting, Packer, Stored
from secondguess.learners.boosted_trees.shards import Block, LocalShard, Shard, Shards
from secondguess.runtime.arrays import Floats, Mask
from secondguess.runtime.dask_cluster import client_for
from secondguess.runtime.dask_processes import WorkerProcesses, folder_of
from secondguess.runtime.errors import counted
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.table.encoding import as_pandas
from secondguess.table.examples import Examples
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import GroupRare
from secondguess.table.schema import Column, Schema
from secondguess.table.table import Table
from secondguess.workflows.train.barring import Barring, hold_out
from secondguess.workflows.train.splits import Splits
from secondguess.workflows.train.table_parts import TableParts

NAME = "boosted trees on all rows"
# If more of the rows are held out, the trees are grown again with them.
_REFIT_SHARE = 0.05
# LightGBM's own bytes for a row and for each of its scores, beside one for each cell.
_BYTES_A_ROW, _BYTES_A_SCORE, _USABLE_MEMORY = 40, 20, 0.6


class Sampled(NamedTuple):
    """A sample of ``n_rows``: those with keys up to ``last_key``. ``groups`` are its hashes."""

    parts: TableParts
    n_rows: int
    last_key: float
    groups: np.ndarray | None


class Boosted(NamedTuple):
    """``n_rows`` is None if the model is still that of the sample."""

    splits: Splits
    remark: str
    n_rows: int | None = None
    fingerprint: Fingerprint | None = None


def boost_all_rows(model: PreparedModel, splits: Splits, sampled: Sampled, seed: int) -> Boosted:
    """Changes the fitted model, whose ``splits`` these are."""
    auto, n_drawn = model.estimator_, len(splits.examples)
    pool = auto.ensemble_.assorter_ if isinstance(auto, AutoClassifier) else auto

    def unchanged(why: str) -> Boosted:
        drawn = f"{n_drawn:,} rows drawn at random, of {sampled.n_rows:,}"
        return Boosted(splits, f"The model learned from {drawn}, since {why}.")

    if shape_of(_prepared_shape(model, splits.examples)).only_text:
        return unchanged("boosting on all rows reads no text")
    if auto._is_numeric and auto.constraints_ and auto._loss.quantile is not None:
        return unchanged("boosting on all rows cannot keep a quantile monotone")

    folds, barring = hold_out(model, splits, sampled.last_key, sampled.groups)
    learning = _Learning(model, pool, _class_factors(auto, splits.examples))
    sample = learning.of(_as_if_new(model, splits.examples))
    task = NumberTask(sample, folds, auto._loss) if auto._is_numeric else ClassTask(sample, folds)
    trees = _new_trees(task, auto, sample, sampled.n_rows, seed)
    latest_first = [folds.fold_of == number for number in folds.numbers()[::-1]]
    held_sets = latest_first if folds.forward else [folds.tested]
    boosting = LargeBoosting(trees, sample, held_sets, barring.encodes_forward)

    client = client_for(sampled.parts.frame)
    n_bytes = sample.table.cells.shape[1] + _BYTES_A_ROW + _BYTES_A_SCORE * shape_of(sample).scores
    share = _USABLE_MEMORY * _memory(client) / (n_bytes * sampled.n_rows)
    packing = _Packing(learning, barring, boosting.packer, share, hash_limit(sampled.n_rows))
    n_threads = effective_n_jobs(auto.n_jobs)
    shards: Shards = WorkerProcesses(client, Shard) if client else LocalShard(n_threads)
    with closing(shards), single_threaded_blas():
        stored = list(_store(sampled.parts, packing, shards, client))
        blocks = [block for block, _ in stored]
        n_rows, n_free = sum(x.n_rows for x in blocks), np.sum([x.n_free for x in blocks], axis=0)
        if not n_free.all():
            return unchanged("every other row would give the held-out ones away")
        refits = folds.forward or n_free[0] < (1 - _REFIT_SHARE) * n_rows
        own = boosting.fit(shards, blocks, refits)
        outputs = _join(model, task, sample, splits, folds, (NAME, trees, own))
    if outputs is None:
        return unchanged("boosting on all rows did no better")

    held = replace(splits, folds=folds, scored=splits.scored & folds.tested, outputs=outputs)
    of_all = f"all {n_rows:,} rows"
    if share < 1:
        of_all = f"{n_rows:,} of {sampled.n_rows:,} rows, as many as memory holds"
    elif n_rows < sampled.n_rows:
        of_all += " that have a weight" + " and a class of the sample's" * (not auto._is_numeric)
    if not refits:
        of_all += f", less {n_rows - n_free[0]:,} that were held out for the scores"
    if client:
        of_all += f", on {counted(len({x.place for x in blocks}), 'worker')}"
    remark = f"Boosted trees learned from {of_all}. A sample of {n_drawn:,} rows "
    others = "taught the other members, and " if len(pool.members_) > 1 else ""
    remark += f"{others}settled how columns are prepared."
    if model.preparer_.scores_:
        remark += " Text was learned from the sample alone."
    if len(n_free) > 1:
        remark += f" The scores are of earlier fits, on up to {n_free.max():,} rows."
    elif refits:
        remark += f" The scores are of a first fit, on {n_free[0]:,} rows."
    fingerprint = fingerprint_of_some(np.concatenate([x for _, x in stored]), packing.limit)
    return Boosted(held, remark, n_rows, fingerprint)


def _prepared_shape(model: PreparedModel, examples: Examples) -> Examples:
    schema = model.estimator_.preparer_._learner_schema()
    return examples.take(slice(0)).with_table(Table(schema, np.empty((0, len(schema)))))


def _new_trees(task: Task, auto: Any, sample: Examples, n_rows: int, seed: int) -> Any:
    shape = replace(shape_of(sample), rows=n_rows)
    options = roster.boosting_on_all_rows(shape, roster.EFFORTS[auto.effort])
    return task.learners["boosting"](**options, n_jobs=auto.n_jobs, random_state=seed % 2**31)


def _class_factors(auto: Any, examples: Examples) -> Floats | None:
    if auto._is_numeric or auto.class_weight is None:
        return None
    totals = examples.class_totals
    return weigh_classes(examples, auto.class_weight).class_totals / np.where(totals, totals, 1)


def _memory(client: Any) -> float:
    if client is None:
        return psutil.virtual_memory().available
    limits = client.run(lambda dask_worker: dask_worker.memory_manager.memory_limit or np.inf)
    return sum(limits.values()) or np.inf


def _join(
    model: PreparedModel,
    task: Task,
    sample: Examples,
    splits: Splits,
    folds: Folds,
    member: tuple[str, Any, Floats],
) -> Floats | None:
    """The whole model's held-out outputs, once the member has joined."""
    auto, examples = model.estimator_, splits.examples
    if auto._is_numeric:
        factors = _exposures(model, examples.table)[:, None]
        rates = np.divide(splits.outputs, factors, out=member[2].copy(), where=factors > 0)
        if (outputs := add_member(auto, task, sample, folds, member, rates)) is None:
            return None
        auto._expect(sample, outputs, folds.tested)
        return outputs * factors
    ensemble, pool = auto.ensemble_, auto.ensemble_.assorter_
    # A rectifier knows the old pool's errors, and its outputs are not those of that pool.
    pooled = None if ensemble.rectifier_ else splits.outputs[:, pool.present_]
    if (outputs := add_member(pool, task, sample, folds, member, pooled)) is None:
        return None
    outputs, tested = pool._declared(outputs), folds.tested
    ensemble._do_without_rectifier(examples.take(tested), outputs[tested])
    auto._expect(weigh_classes(examples, auto.class_weight), outputs, tested)
    return outputs


def _exposures(model: PreparedModel, table: Table) -> Floats:
    """What the model multiplies its estimator's outputs by."""
    return model._from_estimator(table, np.ones((len(table), 1)))[:, 0]


@dataclass(frozen=True, eq=False)
class _Learning:
    """Rows of the model's columns and classes, as the pool's members get them."""

    model: PreparedModel
    pool: Any
    class_factors: Floats | None

    def of(self, rows: Examples) -> Examples:
        model, auto = self.model, self.model.estimator_
        if model._exposure_column is not None:
            find_exposure(rows, model._exposure_column)
            rows = as_rates(rows, _exposures(model, rows.table))
        table = _unread(auto.preparer_, _unread(model.preparer_, rows.table))
        table = table.conform(auto.preparer_._learner_schema()).without(self.pool._hidden)
        rows = replace(rows, table=table, constraints=auto.constraints_)
        if self.class_factors is not None:
            rows = rows.with_weights(rows.weights * self.class_factors[rows.y])
        rows = rows if rows.is_numeric else self.pool._among_present(rows)
        return paired_examples(rows, self.pool.pairs_)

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


def _unread(preparer: TablePreparer, table: Table) -> Table:
    """Prepared, with zeros for the scores of text, whose models saw the held-out rows."""
    zeros = {
        at: [np.zeros((len(table), len(x.columns("")))) for x in scores]
        for at, scores in preparer.scores_.items()
    }
    return preparer._for_learner(table, cells=zeros)


def _as_if_new(model: PreparedModel, sample: Examples) -> Examples:
    """A value with just enough rows is known only thanks to each of them. To new rows it is not."""
    columns = list(sample.table.schema)
    for at, step in enumerate(model.preparer_.steps_):
        if isinstance(step, GroupRare):
            counts = np.bincount(sample.table.codes(at) + 1, minlength=len(columns[at].values) + 1)
            pairs = enumerate(zip(columns[at].values, counts[1:], strict=True))
            values = (f"\0{i}" if n == step.min_frequency else x for i, (x, n) in pairs)
            columns[at] = replace(columns[at], values=tuple(values))
    schema = replace(sample.table.schema, columns=tuple(columns))
    return sample.with_table(Table(schema, sample.table.cells))


@dataclass(frozen=True, eq=False)
class _Packing:
    """Only this ``share`` of the rows is used. Hashes up to ``limit`` make the fingerprint."""

    learning: _Learning
    barring: Barring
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
        barred, fold_of = self.barring.of(rows, X, keys[is_used], hashes)
        block = self.packer.block(self.learning.of(rows), fold_of, barred)
        return part.position, block, hashes[hashes <= self.limit]


def _store(
    parts: TableParts, packing: _Packing, shards: Any, client: Any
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


def _keep(packing: _Packing, here: Any, part: Part) -> tuple[Stored, np.ndarray] | None:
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
