"""Giving ``auto``, once fitted on a sample, boosted trees that learn from all rows of the table.

Some of the sample's rows are kept from those trees, with all that would give them away. The pool's
outputs for them are out of fold already, so they weigh the two, and give the scores.
"""

from contextlib import closing
from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import psutil
from joblib import effective_n_jobs
from sklearn.base import clone

from secondguess.core.estimators.class_weights import weigh_classes
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.estimators.profile import (
    Fingerprint,
    fingerprint_of_some,
    hash_limit,
)
from secondguess.core.scoring.metrics import METRICS, Predictions
from secondguess.core.scoring.objective import objective_of
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.ensembles.auto import roster
from secondguess.ensembles.auto.candidates import Task, shape_of
from secondguess.ensembles.auto.classifier import AutoClassifier
from secondguess.ensembles.auto.joining import add_member
from secondguess.ensembles.auto.pool import ClassTask
from secondguess.ensembles.auto.regressor import NumberTask
from secondguess.learners.boosted_trees.large import LargeBoosting
from secondguess.learners.boosted_trees.shards import LocalShard, Shard, Shards
from secondguess.runtime.arrays import Floats
from secondguess.runtime.dask_cluster import client_for, worker_memory
from secondguess.runtime.dask_processes import WorkerProcesses
from secondguess.runtime.deadline import time_share
from secondguess.runtime.errors import counted, listing
from secondguess.runtime.parallel import single_threaded_blas
from secondguess.table.examples import Examples
from secondguess.table.preparing.dates import part_name
from secondguess.table.preparing.steps import GroupRare
from secondguess.table.table import Table
from secondguess.workflows.train.barring import hold_out
from secondguess.workflows.train.packing import (
    Learning,
    Packing,
    exposures_of,
    store_blocks,
    with_blanks,
)
from secondguess.workflows.train.splits import Splits
from secondguess.workflows.train.table_parts import TableParts

NAME = "boosted trees on all rows"
# If more of the rows are held out, the trees are grown again with them.
_REFIT_SHARE = 0.05
# LightGBM's own bytes for a row and for each of its scores, beside one for each cell.
_BYTES_A_ROW, _BYTES_A_SCORE, _USABLE_MEMORY = 40, 20, 0.6
# Quick fits try doing without the time, in this share of any time limit.
_PILOT_ROWS, _PILOT_RATE, _PILOT_SHARE = 50_000, 0.15, 0.1
# That must save this share of the loss, and be better in this share of the periods.
_CLEAR_GAIN, _MOST_PERIODS = 0.01, 0.75


class Sampled(NamedTuple):
    """A sample of ``n_rows``: those with keys up to ``last_key``. ``groups`` are its hashes."""

    parts: TableParts
    n_rows: int
    last_key: float
    groups: np.ndarray | None


class Boosted(NamedTuple):
    """``n_rows`` is None if the model is still that of the sample."""

    splits: list[Splits]
    remark: str
    n_rows: int | None = None
    fingerprint: Fingerprint | None = None


def boost_all_rows(
    model: PreparedModel, ways: list[Splits], sampled: Sampled, seed: int
) -> Boosted:
    """Changes the fitted model. It was fitted under the first of the ``ways`` to hold rows out,
    and is scored in each.
    """
    auto, examples = model.estimator_, ways[0].examples
    pool = auto.ensemble_.assorter_ if isinstance(auto, AutoClassifier) else auto

    def unchanged(why: str) -> Boosted:
        drawn = f"{len(examples):,} rows drawn at random, of {sampled.n_rows:,}"
        return Boosted(ways, f"The model learned from {drawn}, since {why}.")

    if shape_of(_prepared_shape(model, examples)).only_text:
        return unchanged("boosting on all rows reads no text")
    if auto._is_numeric and auto.constraints_ and auto._loss.quantile is not None:
        return unchanged("boosting on all rows cannot keep a quantile monotone")

    held = [hold_out(model, splits, sampled.last_key, sampled.groups) for splits in ways]
    learning = Learning(model, pool, _class_factors(auto, examples))
    sample = learning.of(_as_if_new(model, examples))
    folds = held[0].splits.folds
    task = NumberTask(sample, folds, auto._loss) if auto._is_numeric else ClassTask(sample, folds)
    trees = _new_trees(task, auto, sample, sampled.n_rows, seed)
    with time_share(_PILOT_SHARE):
        learning = replace(learning, blanked=_misleading_times(auto, trees, sample, ways[0]))
    sample, sets = with_blanks(sample, learning.blanked), [x for way in held for x in way.sets]
    boosting = LargeBoosting(trees, sample, sets, held[0].barring.encodes_forward)

    client = client_for(sampled.parts.frame)
    n_bytes = sample.table.cells.shape[1] + _BYTES_A_ROW + _BYTES_A_SCORE * shape_of(sample).scores
    memory = sum(worker_memory(client)) if client else psutil.virtual_memory().available
    share = _USABLE_MEMORY * (memory or np.inf) / (n_bytes * sampled.n_rows)
    barrings = [way.barring for way in held]
    packing = Packing(learning, barrings, boosting.packer, share, hash_limit(sampled.n_rows))
    n_threads = effective_n_jobs(auto.n_jobs)
    shards: Shards = WorkerProcesses(client, Shard) if client else LocalShard(n_threads)
    with closing(shards), single_threaded_blas():
        stored = list(store_blocks(sampled.parts, packing, shards, client))
        blocks = [block for block, _ in stored]
        n_rows, n_free = sum(x.n_rows for x in blocks), np.sum([x.n_free for x in blocks], axis=0)
        if not np.all(n_free):
            return unchanged("every other row would give the held-out ones away")
        refits = folds.forward or n_free.min() < (1 - _REFIT_SHARE) * n_rows
        of_fits = iter(boosting.fit(shards, blocks, refits))
        own = [np.sum([next(of_fits) for _ in way.sets], axis=0) for way in held]
        scored = _join(model, task, sample, trees, [way.splits for way in held], own)
    if scored is None:
        return unchanged("boosting on all rows did no better")

    remark = f"Boosted trees learned from all {n_rows:,} rows"
    if share < 1:
        remark = f"Boosted trees learned from {n_rows:,} of {sampled.n_rows:,} rows"
        remark += ", as many as memory holds"
    elif n_rows < sampled.n_rows:
        lacks_class = not auto._is_numeric and len(pool.present_) < examples.n_classes
        remark += " that have a weight" + " and a class that is in the sample" * lacks_class
    if not refits:
        remark += f", less {n_rows - n_free[-1]:,} that were held out for the scores"
    if client:
        remark += f", on {counted(len({x.place for x in blocks}), 'worker')}"
    remark += f". {_what_the_sample_did(model, pool, learning, sample)}"
    if len(n_free) > 1:
        remark += f" The scores are of other fits, on up to {n_free.max():,} rows."
    elif refits:
        remark += f" The scores are of a first fit, on {n_free[0]:,} rows."
    fingerprint = fingerprint_of_some(np.concatenate([x for _, x in stored]), packing.limit)
    return Boosted(scored, remark, n_rows, fingerprint)


def _what_the_sample_did(
    model: PreparedModel, pool: Any, learning: Learning, sample: Examples
) -> str:
    others = "taught the other members, and " if len(pool.members_) > 1 else ""
    words = f"A sample of {len(sample):,} rows {others}settled how columns are prepared."
    if model.preparer_.scores_:
        words += " Text was learned from the sample alone."
    if learning.blanked:
        names = listing(sample.table.schema[at].name for at in learning.blanked)
        words += f" The trees do without {names}, which made them worse on later rows."
    return words


def _misleading_times(auto: Any, trees: Any, sample: Examples, splits: Splits) -> tuple[int, ...]:
    """The time's columns, if trees are clearly better on later rows without them.

    With so many rows, trees learn every passing shock, and take the last to hold for ever.
    """
    names, clock = sample.table.schema.names, splits.keys.time_column
    if not splits.folds.forward or clock not in names:
        return ()
    day, month = part_name(clock, "day"), part_name(clock, "month")
    choices = [(), (clock, day), (clock, day, month)]
    found = [tuple(names.index(x) for x in each if x in names) for each in choices]
    candidates = [x for x in dict.fromkeys(found) if len(x) < len(names)]
    rows = np.sort(np.random.default_rng(0).permutation(len(sample))[:_PILOT_ROWS])
    sample, folds, losses = sample.take(rows), splits.folds.take(rows), []
    metric = objective_of(auto).lead if auto._is_numeric else METRICS["log_loss"]
    pilot = clone(trees).set_params(learning_rate=_PILOT_RATE, find_crossings=False)
    for n_done, columns in enumerate(candidates):
        with time_share(1 / (len(candidates) - n_done)):
            outputs = fit_with_held_out(pilot, with_blanks(sample, columns), folds)[1]
        predicted = outputs[:, 0] if auto._is_numeric else outputs.argmax(axis=1)
        scored = Predictions(sample.y, predicted, outputs, sample.weights)
        losses.append([metric.compute(scored.take(test)) for _, test in folds])
    # Where the level wanders, doing without it wins a period or two by luck.
    gains = losses[0] - np.array(losses)
    is_clear = ((gains > 0).mean(axis=1) >= _MOST_PERIODS) & (
        gains.mean(axis=1) > _CLEAR_GAIN * np.mean(losses[0])
    )
    return candidates[int(np.argmax(gains.mean(axis=1) * is_clear))]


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


def _join(
    model: PreparedModel,
    task: Task,
    sample: Examples,
    trees: Any,
    ways: list[Splits],
    own: list[Floats],
) -> list[Splits] | None:
    """Each way with the whole model's held-out outputs, once the trees have joined with ``own``."""
    auto, examples, folds = model.estimator_, ways[0].examples, ways[0].folds
    member, pairs, tested = (NAME, trees, own[0]), list(zip(ways, own, strict=True)), folds.tested
    if auto._is_numeric:
        factors = exposures_of(model, examples.table)[:, None]
        rates = [np.divide(x.outputs, factors, out=y.copy(), where=factors > 0) for x, y in pairs]
        if (joining := add_member(auto, task, sample, folds, member, rates[0])) is None:
            return None
        outputs = list(map(joining, rates, own))
        auto._expect(sample, outputs[0], tested)
        outputs = [x * factors for x in outputs]
    else:
        ensemble, pool = auto.ensemble_, auto.ensemble_.assorter_
        # A rectifier knows the old pool's errors, and its outputs are not those of that pool.
        pooled = [None if ensemble.rectifier_ else x.outputs[:, pool.present_] for x in ways]
        if (joining := add_member(pool, task, sample, folds, member, pooled[0])) is None:
            return None
        outputs = [pool._declared(x) for x in map(joining, pooled, own)]
        ensemble._do_without_rectifier(examples.take(tested), outputs[0][tested])
        auto._expect(weigh_classes(examples, auto.class_weight), outputs[0], tested)
    both = zip(ways, outputs, strict=True)
    return [replace(way, outputs=x * way.folds.tested[:, None]) for way, x in both]


def _as_if_new(model: PreparedModel, sample: Examples) -> Examples:
    """A value with just enough rows is known only thanks to each of them. To new rows it is not."""
    columns = list(sample.table.schema)
    for at, step in enumerate(model.preparer_.steps_):
        common = sample.whole.common.get(columns[at].name) if sample.whole else None
        if isinstance(step, GroupRare) and common:
            barely = set(compress(common.column.values, common.counts == step.min_frequency))
            values = (f"\0{i}" if x in barely else x for i, x in enumerate(columns[at].values))
            columns[at] = replace(columns[at], values=tuple(values))
    schema = replace(sample.table.schema, columns=tuple(columns))
    return sample.with_table(Table(schema, sample.table.cells))
