"""Refusing rows that were picked because the model got them wrong.

The world may change in any way, but not by looking at the model. Where the model was unsure, it is
still right now and then, and some errors are still small. Picking by mistakes leaves a cliff
instead: just where the predicted class changes, or at the least error that was picked.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, rel_entr

from secondguess.core.splitting.crossfit import DEFAULT_FOLDS, cross_fit
from secondguess.core.splitting.folds import effective_rows, inner_folds
from secondguess.ensembles.correction.candidates import fit_offset
from secondguess.ensembles.correction.evidence import Evidence, log_likelihood_ratio
from secondguess.ensembles.correction.links import LogOdds
from secondguess.ensembles.correction.model import CorrectedModel
from secondguess.learners.logistic import LogisticClassifier
from secondguess.runtime.arrays import Codes, Floats
from secondguess.runtime.errors import DataError, notice
from secondguess.runtime.parallel import random_generator, single_threaded_blas
from secondguess.table.examples import Examples
from secondguess.table.schema import Column

_MIN_ROWS, _MAX_ROWS = 10, 1000
_SURELY_SOME = 5.0
# In log-odds against the predicted class: the cliff that is expected, and the least that counts.
_USUAL_CLIFF, _LEAST_CLIFF = 3.0, 1.0
# Log likelihood ratios. Less will do where most predicted classes are wrong, which is rare anyway.
_PROOF, _PROOF_IF_MOSTLY_WRONG = 6.0, 2.0
# No tail of errors starts this many of its interquartile ranges from zero, but a shift may.
_FARTHEST_TAIL = 5.0


class UnfairSampleError(DataError):
    """The rows can be scored, but nothing should be learned from them."""


def require_fair_sample(
    model: CorrectedModel, examples: Examples, evidence: Evidence, is_assumed: bool
) -> None:
    """``model`` has been fitted to the ``examples``, and gave that ``evidence``."""
    examples = replace(examples, constraints=None)
    with single_threaded_blas():
        finding = _large_errors(evidence) if examples.is_numeric else _mistakes(model, examples)
    if finding and is_assumed:
        notice(f"Warning: {finding} The gain holds only if they are a fair sample all the same.")
    elif finding:
        raise UnfairSampleError(
            f"{finding} A correction learned from them would harm all the other rows. Label a "
            "random sample, or the rows that monitor --to-label picks. Or add some that the model "
            "got right, and give each row 1 / its chance of being picked as its --weight. "
            "If they are a fair sample after all, use correct with --assume-fair "
            "(assume_fair=True)."
        )


def _mistakes(model: CorrectedModel, examples: Examples) -> str | None:
    # No model could be right about a class that it lacks.
    examples = examples.take(
        model.old.model.target_.codes_of(model.target_.values)[examples.y] >= 0
    )
    if len(examples) < _MIN_ROWS:
        return None
    own, given = model.old.predict(examples.table, examples.target)
    if own is None:
        assert given is not None
        own = model.old_objective_.decide(given)
    n_wrong, n_rows = int((own != examples.y).sum()), len(examples)
    if given is not None and not _are_near_misses(examples.y, own, given):
        return None
    # Among many classes, a weak model may expect to get none of a few rows right.
    if n_wrong == n_rows and (given is None or given.max(axis=1).sum() > _SURELY_SOME):
        return (
            f"The model is wrong on all {n_rows:,} rows. Unless the classes' names were swapped, "
            "they were picked for its mistakes."
        )
    rows = random_generator(0).permutation(n_rows)[:_MAX_ROWS]
    examples, own = examples.take(rows), own[rows]
    if given is not None:
        is_picked = _has_cliff(examples, own, given[rows])
    elif is_picked := np.average(own != examples.y, weights=examples.weights) > 0.5:
        # An imitation of the model tells where it was unsure.
        said = replace(examples, table=model._prepared_features(examples.table), y=own)
        imitated = cross_fit(LogisticClassifier(), said, inner_folds(said, DEFAULT_FOLDS, 0))
        is_picked = _has_cliff(examples, own, imitated)
    if not is_picked:
        return None
    return (
        f"These rows seem picked for the model's mistakes: it is wrong on {n_wrong:,} of "
        f"{n_rows:,}, and does worse than chance where it is unsure."
    )


def _are_near_misses(y: Codes, said: Codes, old: Floats) -> bool:
    """Whether, where it is wrong, the model ranks the truth no lower than chance would."""
    wrong = np.flatnonzero(y != said)
    leads = np.sign(old[wrong, y[wrong], None] - old[wrong])
    leads[np.arange(len(wrong)), said[wrong]] = 0
    return bool(leads.sum() >= 0)


def _has_cliff(examples: Examples, said: Codes, old: Floats) -> bool:
    """Whether being the predicted class counts against a class, whatever its probability."""
    link, weights, y = LogOdds(), examples.weights, examples.y
    is_said, scores, is_right = np.eye(old.shape[1])[said], link.scores(old), y == said
    others = np.where(is_said, -np.inf, scores)
    margins = (scores * is_said).sum(axis=1) - others.max(axis=1)
    unsure = weights * (margins <= np.median(margins))
    if unsure @ is_right >= unsure @ (y == others.argmax(axis=1)):
        return False
    # A model whose world has turned over is most wrong where it is surest.
    if np.cov(margins, is_right, aweights=weights)[0, 1] < 0:
        return False
    folds = inner_folds(replace(examples, times=None), DEFAULT_FOLDS, 0)

    def held_out_losses(start: Floats, terms: Floats) -> tuple[Floats, float]:
        names = [Column(str(at)) for at in range(start.shape[1])]
        rows = examples.with_table(examples.table.select([]).with_columns(names, start))
        losses, scales = np.zeros(len(y)), []
        for train, test in folds:
            fit = fit_offset(link, rows.take(train), terms[train])
            losses[test] = link.loss_and_gradient(fit.scores(start[test], terms[test]), y[test])[0]
            scales.append(fit.scale)
        return losses, float(np.mean(scales))

    picked, scale = held_out_losses(-_USUAL_CLIFF * is_said, scores)
    proof = _PROOF_IF_MOSTLY_WRONG if np.average(is_right, weights=weights) < 0.5 else _PROOF
    return _USUAL_CLIFF * scale > _LEAST_CLIFF and all(
        log_likelihood_ratio(held_out_losses(x, scores)[0] - picked, examples) > proof
        for x in (scores, -scores)
    )


def _large_errors(evidence: Evidence) -> str | None:
    """Looks for a band of errors that holds most rows, with too few in the band just below it.

    A fair sample's errors are a change that the columns explain, plus smooth noise. Or else they
    have the target's own gaps and spikes, which remain when targets are dealt to rows at random.
    And a narrow peak is no cliff, since it is as steep when mirrored.
    """
    rows, old = evidence.examples, evidence.before.predicted
    y, shares = rows.y, rows.weights / rows.weights.sum()
    new = min(
        (x.predicted for x in evidence.alternatives.values()), key=lambda x: shares @ abs(y - x)
    )

    def quantiles(values: Floats, levels: Floats) -> Floats:
        return np.quantile(values, levels, weights=shares, method="inverted_cdf")

    low, middle, high = quantiles(y - new, np.array([0.25, 0.5, 0.75]))
    least, most = quantiles(y - old, np.array([0.05, 0.95]))
    if high - low <= max(least, -most, 0) / _FARTHEST_TAIL:
        return None
    levels = np.linspace(0, 0.4, 9).repeat(2)
    sizes = np.abs(y - old, dtype=np.float64)
    edges = quantiles(sizes, levels)
    ends = quantiles(sizes, levels + np.tile([0.5, 0.75], 9) * (1 - levels))
    # Of shape (3, bands, 1), and a little low or high so that a row on the edge falls in the band.
    cuts = np.stack([(2 * edges - ends).clip(0), edges, ends])[:, :, None]
    cuts = cuts * np.array([1 - 1e-9, 1 - 1e-9, 1 + 1e-9])[:, None, None]

    def bands(is_smaller: Floats) -> tuple[Floats, Floats]:
        """The share of rows in both bands, and the lower band's part of that."""
        below, within = np.diff(is_smaller @ shares, axis=0)
        return below + within, below / np.maximum(below + within, 1e-12)

    change, scale = new + middle - old, (high - low) / np.log(9)
    _, smooth = bands(expit((cuts - change) / scale) - expit((-cuts - change) / scale))
    order = np.argsort(y)
    up_to = np.append(0, np.cumsum(shares[order]))
    _, dealt = bands(np.subtract(*(up_to[y[order].searchsorted(old + x)] for x in (cuts, -cuts))))
    _, mirrored = bands(1.0 * (2 * np.median(sizes) - sizes < cuts))
    both, seen = bands(1.0 * (sizes < cuts))
    n_rows = effective_rows(rows.weights)
    if rows.groups is not None:
        n_rows = min(n_rows, max(len(np.unique(rows.groups)), 2 * _MIN_ROWS))

    def proof_against(fair: Floats) -> Floats:
        fair = fair.clip(0, 1)
        nats = n_rows * both * (rel_entr(seen, fair) + rel_entr(1 - seen, 1 - fair))
        return np.where(seen < fair / 2, nats, 0)

    proof = proof_against(np.minimum(smooth, dealt))
    is_cliff = (smooth > 0.25) & (proof > _PROOF) & (proof_against(mirrored) > _PROOF / 2)
    if not is_cliff.any():
        return None
    edge = edges[np.argmax(proof * is_cliff)]
    return (
        f"These rows seem picked for the model's large errors: {(sizes >= edge).sum():,} of "
        f"{len(y):,} are out by {edge:.3g} or more, and too few by a little less."
    )
