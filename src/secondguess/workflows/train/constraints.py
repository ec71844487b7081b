"""What ``train`` finds of monotone constraints: their cost, and those that the data contradict."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy import stats
from sklearn.base import clone

from secondguess.core.estimators.monotone import constrained
from secondguess.core.estimators.prepared import PreparedModel
from secondguess.core.scoring.metrics import METRICS, Metric, Predictions
from secondguess.core.scoring.objective import loss_of, objective_of
from secondguess.core.splitting.crossfit import fit_with_held_out
from secondguess.core.splitting.folds import design_effect
from secondguess.evaluation.scores.intervals import CROSS_VALIDATED
from secondguess.runtime.arrays import Codes, Floats, Indices
from secondguess.runtime.deadline import current_deadline, time_share
from secondguess.runtime.errors import notice, without_notices
from secondguess.table.examples import Examples
from secondguess.table.monotone import Constraint, ConstraintCost, Constraints
from secondguess.table.schema import Column
from secondguess.table.table import Table
from secondguess.workflows.train.splits import Splits

# Of a time limit, the model's own fit has this share, and the cost has the rest.
FITTING_SHARE = 0.75
# Two fits on this many rows take less time than one on over twice as many.
_SAMPLE = 10_000
_BLOCKS = 40


def examined(model: PreparedModel, splits: Splits, seed: int) -> Constraints:
    """The model's constraints, with what is found. ``splits`` are those of its own fit."""
    assert model.constraints_ is not None
    warnings = _contradictions(model, model.constraints_, splits, seed)
    for warning in warnings.values():
        notice(f"Warning: {warning}")
    with without_notices():
        cost = _cost(model, splits, seed)
    return replace(model.constraints_, cost=cost, contradicted=tuple(warnings))


def _cost(model: PreparedModel, splits: Splits, seed: int) -> ConstraintCost | None:
    """The same model is fitted without constraints, on the same folds."""
    random, n_rows = np.random.default_rng(seed), len(splits.examples)
    is_own = n_rows <= 2 * _SAMPLE and not current_deadline().is_limited
    if not is_own:
        rows = np.sort(random.permutation(n_rows)[:_SAMPLE])
        examples, folds = splits.examples.take(rows), splits.folds.take(rows)
        sample = replace(splits, examples=examples, folds=folds, scored=splits.scored[rows])
        if not all(len(fold.train) for fold in folds) or np.ptp(examples.y) == 0:
            return None
        with time_share(0.5):
            splits = _refitted(model, sample)
    free = _refitted(clone(model).set_params(estimator__monotone=None), splits)
    metric = objective_of(model).lead if model._is_numeric else METRICS["log_loss"]
    both = [_predictions(model, each) for each in (splits, free)]
    ours, theirs = map(metric.compute, both)
    groups = splits.examples.groups
    units = np.arange(len(splits.scored)) if groups is None else groups
    units = np.unique(units[splits.scored], return_inverse=True)[1]
    if units.max(initial=0) < 2 or min(ours, theirs) <= 0:
        return None
    reach = _reach(metric, both, (random.permutation(units.max() + 1) % _BLOCKS)[units])
    low, high = (ours / theirs * np.exp([-reach, reach]) - 1).tolist()
    return ConstraintCost(metric.title, ours, theirs, low, high, len(units), is_own)


def _refitted(model: PreparedModel, splits: Splits) -> Splits:
    return replace(splits, outputs=fit_with_held_out(model, splits.examples, splits.folds)[1])


def _predictions(model: PreparedModel, splits: Splits) -> Predictions:
    rows, outputs = splits.examples.take(splits.scored), splits.outputs[splits.scored]
    return Predictions(rows.y, model._decide(outputs), outputs, rows.weights)


def _reach(metric: Metric, both: list[Predictions], blocks: Indices) -> float:
    """Half the 95% interval of the logarithm of the losses' ratio, by the jackknife."""
    others = [blocks != block for block in np.unique(blocks)]
    losses = np.array([[metric.compute(x.take(rows)) for x in both] for rows in others])
    variance = (len(others) - 1) * np.diff(np.log(losses + 1e-300)).var()
    return float(stats.t.ppf(0.975, len(others) - 1) * np.sqrt(CROSS_VALIDATED * variance))


_BANDS, _ROWS_A_STEP, _FEWEST_ROWS = 10, 100, 30
# Up to 165 pairs of ranges are tried for a column, so a fall must be far beyond chance. It must
# also be this share of the residuals' deviation, since a large table shows the slightest.
_STANDARD_ERRORS, _SMALLEST_FALL = 4.0, 0.05


def _contradictions(
    model: PreparedModel, constraints: Constraints, splits: Splits, seed: int
) -> dict[str, str]:
    """By column. Held-out residuals, with the column's own effect put back, go the wrong way."""
    rows = constrained(splits.examples, constraints).take(splits.scored)
    output = 0 if rows.is_numeric else rows.target.values.index(constraints.positive)
    predicted, found = splits.outputs[splits.scored, output], {}
    level = loss_of(objective_of(model)).quantile if rows.is_numeric else None
    for constraint in constraints.each:
        position = rows.table.schema.names.index(constraint.column)
        is_known = ~np.isnan(rows.table.cells[:, position])
        if is_known.sum() < 2 * _FEWEST_ROWS:
            continue
        known, cells = rows.take(is_known), rows.table.cells[is_known, position]
        edges = np.unique(np.quantile(cells, np.arange(1, _BANDS) / _BANDS, method="lower"))
        bands = np.unique(edges.searchsorted(cells), return_inverse=True)[1]
        effects = _band_effects(model, known.table, position, bands, seed)[:, output]
        truth = known.y if rows.is_numeric else known.y == output
        residuals = truth - (predicted[is_known] - effects[bands])
        if level is not None:
            residuals = level - (residuals < 0)
        if ranges := _clearest_fall(constraint.direction * residuals, known, bands):
            spans = [_span(rows.table.schema[position], cells[np.isin(bands, x)]) for x in ranges]
            found[constraint.column] = _warning(constraints, constraint, rows.target, *spans)
    return found


def _band_effects(
    model: PreparedModel, table: Table, position: int, bands: Indices, seed: int
) -> Floats:
    """Accumulated local effects (Apley and Zhu 2020), of shape (bands, outputs)."""
    order, n_bands = np.random.default_rng(seed).permutation(len(table)), bands.max() + 1
    cells = table.cells[:, position]
    middles = [np.quantile(cells[bands == x], 0.5, method="lower") for x in range(n_bands)]
    steps = [np.zeros(len(model.target_.values) or 1)]
    for band in range(n_bands - 1):
        near = order[np.isin(bands[order], [band, band + 1])][:_ROWS_A_STEP]
        moved = np.tile(table.cells[near], (2, 1))
        moved[:, position] = np.repeat(middles[band : band + 2], len(near))
        before, after = np.split(model._outputs_encoded(Table(table.schema, moved)), 2)
        steps.append((after - before).mean(axis=0))
    return np.cumsum(steps, axis=0)


def _clearest_fall(residuals: Floats, rows: Examples, bands: Indices) -> tuple[range, ...]:
    """Two runs of bands, side by side, of which the second has clearly lower residuals."""
    weights = rows.weights / rows.weights.mean()
    centred = weights * (residuals - np.average(residuals, weights=weights))
    terms = np.ones(len(bands)), weights, centred, centred**2
    sums = np.cumsum([np.bincount(bands + 1, each) for each in terms], axis=1).T
    inflation, least = _inflation(centred, bands, rows.groups), _SMALLEST_FALL * residuals.std()
    best, found = _STANDARD_ERRORS, tuple[range, ...]()
    for start, middle, end in combinations(range(len(sums)), 3):
        counts, totals, shifts, squares = np.diff(sums[[start, middle, end]], axis=0).T
        fall = float(shifts / totals @ [1, -1])
        # A range that happens to have no large loss must not pass for a steady one.
        squares = np.maximum(squares, squares.sum() * counts / counts.sum())
        error = np.sqrt(inflation * (squares / totals**2).sum())
        if counts.min() >= _FEWEST_ROWS and fall > max(least, best * error):
            best, found = fall / error, (range(start, middle), range(middle, end))
    return found


def _inflation(centred: Floats, bands: Indices, groups: Codes | None) -> float:
    """For the rows of a group, which err together."""
    within = centred - (np.bincount(bands, centred) / np.bincount(bands))[bands]
    return design_effect(within, groups)


def _span(column: Column, cells: Floats) -> str:
    """Of deciles, since the ends are single rows' values."""
    ends = np.quantile(cells, [0.1, 0.9] if not column.is_nominal else [0, 1], method="nearest")
    return " to ".join(dict.fromkeys(map(column.spell, ends)))


def _warning(
    constraints: Constraints, constraint: Constraint, target: Column, first: str, second: str
) -> str:
    rises = constraint.direction < 0
    found = f"{target.name!r} is {'higher' if rises else 'lower'}"
    if target.is_nominal:
        found = f"{constraints.positive!r} is {'more' if rises else 'less'} likely"
    return (
        f"the data contradict the constraint on {constraint.column!r}. With the other columns "
        f"allowed for, {found} at {second} than at {first}. The model obeys the constraint, so "
        f"check its {'order' if constraint.order else 'direction'}."
    )
