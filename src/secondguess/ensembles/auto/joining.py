"""Adding a member to a fitted pool, by how the two do on rows that neither saw."""

from collections.abc import Callable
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

# The new pool's outputs, from the old pool's and the new member's.
Joining = Callable[[Any, Floats], Floats]


def add_member(
    pool: FittedPool,
    task: Task,
    examples: Examples,
    folds: Folds,
    member: tuple[str, Any, Floats],
    pooled: Floats | None,
) -> Joining | None:
    """Gives None if the member was no help.

    ``member`` is a name, a fitted model that takes the pairs, and its held-out outputs. ``pooled``
    are the pool's. Without them, the member takes its place.
    """
    name, model, own = member
    rows = np.flatnonzero(folds.tested)
    # What few periods happen to share would flatter their scores, and mislead in the next.
    keeps_level = folds.forward and examples.is_numeric
    calibration = task.calibrate(own, rows, False)
    calibration = _unadjusted(calibration) if keeps_level else calibration

    def mix(*outputs: Floats) -> Any:
        mixer: Any = task.mix(list(outputs), rows)
        return replace(mixer, adjustment=_unadjusted(mixer.adjustment)) if keeps_level else mixer

    new = Member(name, model, calibration, task.score(own), True, pool._hidden)
    own = calibration.apply(own)
    if pooled is not None:
        mixer, share, joining = (
            _joined_means(pool.mixture_, mix(pooled, own))
            if examples.is_numeric
            else _joined_log_odds(pool.mixture_, examples, rows, pooled, own)
        )
        if share < roster.NEGLIGIBLE_SHARE:
            pool.left_out_ = pool.left_out_ | {name: NO_GAIN}
            return None
        if 1 - share >= roster.NEGLIGIBLE_SHARE:
            pool.members_, pool.mixture_ = [*pool.members_, new], mixer
            return lambda pooled, own: joining(pooled, calibration.apply(own))
    pool.left_out_ = pool.left_out_ | {x.name: NO_GAIN for x in pool.members_}
    pool.members_, pool.mixture_ = [new], mix(own)
    return lambda _, own: pool.mixture_.apply(calibration.apply(own)[None])


def _unadjusted(adjustment: Any) -> Any:
    return replace(adjustment, factor=1.0, shift=0.0)


def _joined_means(old: Any, both: WeightedMean) -> tuple[WeightedMean, float, Joining]:
    """A mean of a mean is one mean. Gives it, and the new member's share."""
    (of_old, of_new), outer, inner = both.weights, both.adjustment, old.adjustment
    weights = np.append(of_old * inner.factor * old.weights, of_new)
    shift = outer.shift + outer.factor * of_old * inner.shift
    adjustment = replace(outer, factor=float(outer.factor * weights.sum()), shift=float(shift))
    mixer = WeightedMean(weights / weights.sum(), adjustment)
    return mixer, of_new, lambda *outputs: both.apply(np.stack(outputs))


def _joined_log_odds(
    old: Any, examples: Examples, rows: Indices, pooled: Floats, own: Floats
) -> tuple[LogMixture, float, Joining]:
    """The pool's log odds are a weighted sum, which gains a term."""
    if isinstance(old, Mixture):
        old = LogMixture(old.weights, np.append(0 * old.weights, old.sharpening.power))
    labels = Labels(examples.y, examples.weights / examples.weights.mean())
    of_old, of_new = both = fit_powers(_logs(pooled, own)[:, rows], labels.take(rows))
    mixer = LogMixture(np.append(old.mean_weights, 0), np.insert(of_old * old.powers, -1, of_new))
    share = of_new / (both.sum() or 1)
    return mixer, share, lambda *outputs: softmax(np.tensordot(both, _logs(*outputs), 1))


def _logs(pooled: Floats, own: Floats) -> Floats:
    return np.log([pooled + 1e-300, own + MIXTURE_FLOOR * min(1, 10 / own.shape[1])])
