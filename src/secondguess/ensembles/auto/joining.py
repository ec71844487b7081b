"""Adding a member to a fitted pool, by how the two do on rows that neither saw."""

from dataclasses import replace
from typing import Any

import numpy as np

from secondguess.core.splitting.folds import Folds
from secondguess.ensembles.auto import roster
from secondguess.ensembles.auto.candidates import Task
from secondguess.ensembles.auto.members import FittedPool
from secondguess.ensembles.auto.mixture import (
    MIXTURE_FLOOR,
    Labels,
    LogMixture,
    Mixture,
    WeightedMean,
    fit_powers,
)
from secondguess.ensembles.auto.selection import NO_GAIN, Member
from secondguess.runtime.arrays import Floats, Indices, softmax
from secondguess.table.examples import Examples


def add_member(
    pool: FittedPool,
    task: Task,
    examples: Examples,
    folds: Folds,
    member: tuple[str, Any, Floats],
    pooled: Floats | None,
) -> Floats | None:
    """Gives the new pool's held-out outputs, or None if the member was no help.

    ``member`` is a name, a fitted model that takes the pairs, and its held-out outputs. ``pooled``
    are the pool's. Without them, the member takes its place.
    """
    name, model, own = member
    rows = np.flatnonzero(folds.tested)
    calibration = task.calibrate(own, rows, False)
    new = Member(name, model, calibration, task.score(own), True, pool._hidden)
    own = calibration.apply(own)
    if pooled is not None:
        join = _joined_means if examples.is_numeric else _joined_log_odds
        mixer, share, outputs = join(pool.mixture_, task, examples, rows, pooled, own)
        if share < roster.NEGLIGIBLE_SHARE:
            pool.left_out_ = pool.left_out_ | {name: NO_GAIN}
            return None
        if 1 - share >= roster.NEGLIGIBLE_SHARE:
            pool.members_, pool.mixture_ = [*pool.members_, new], mixer
            return outputs * folds.tested[:, None]
    pool.left_out_ = pool.left_out_ | {x.name: NO_GAIN for x in pool.members_}
    pool.members_, pool.mixture_ = [new], task.mix([own], rows)
    return pool.mixture_.apply(own[None]) * folds.tested[:, None]


def _joined_means(
    old: Any, task: Task, examples: Examples, rows: Indices, pooled: Floats, own: Floats
) -> tuple[WeightedMean, float, Floats]:
    """A mean of a mean is one mean. Gives it, the new member's share, and its outputs."""
    both: Any = task.mix([pooled, own], rows)
    (of_old, of_new), outer, inner = both.weights, both.adjustment, old.adjustment
    weights = np.append(of_old * inner.factor * old.weights, of_new)
    shift = outer.shift + outer.factor * of_old * inner.shift
    adjustment = replace(outer, factor=float(outer.factor * weights.sum()), shift=float(shift))
    outputs = both.apply(np.stack([pooled, own]))
    return WeightedMean(weights / weights.sum(), adjustment), of_new, outputs


def _joined_log_odds(
    old: Any, task: Task, examples: Examples, rows: Indices, pooled: Floats, own: Floats
) -> tuple[LogMixture, float, Floats]:
    """The pool's log odds are a weighted sum, which gains a term."""
    if isinstance(old, Mixture):
        old = LogMixture(old.weights, np.append(0 * old.weights, old.sharpening.power))
    floor = MIXTURE_FLOOR * min(1, 10 / own.shape[1])
    logs = np.log([pooled + 1e-300, own + floor])
    labels = Labels(examples.y, examples.weights / examples.weights.mean())
    of_old, of_new = both = fit_powers(logs[:, rows], labels.take(rows))
    powers = np.insert(of_old * old.powers, -1, of_new)
    mixer = LogMixture(np.append(old.mean_weights, 0), powers)
    return mixer, of_new / (both.sum() or 1), softmax(np.tensordot(both, logs, 1))
