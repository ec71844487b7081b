"""What passing rows to a person would gain, and whether ``predict``'s promises hold."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.regression_metrics import quantity_text
from secondguess.core.uncertainty.conformal import (
    choose_cutoff,
    confidences,
    least_probabilities,
    prediction_sets,
)
from secondguess.evaluation.held_out import held_out_rows, share_option
from secondguess.evaluation.scores.intervals import share_counts, wilson
from secondguess.evaluation.scores.scorecard import Scorecard
from secondguess.report.data import json_records
from secondguess.report.document import Cell, Grid
from secondguess.report.numbers import amount_text, share_text
from secondguess.runtime.arrays import Mask
from secondguess.workflows.options import refuse_class_options

_SHARES_PASSED = (0.0, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7)
_FIFTHS = (0.2, 0.4, 0.6, 0.8)


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """The options ``abstain`` and ``coverage``, with the rows that ``predict`` would go by."""

    abstain: float | None = None
    coverage: float | None = None
    held_out: Predictions | None = None
    seen_classes: Mask | None = None

    @classmethod
    def of(cls, model: Any, abstain: Any, coverage: Any) -> "Uncertainty":
        shares = share_option("abstain", abstain), share_option("coverage", coverage)
        if not any(shares):
            return cls()
        if model._is_numeric:
            refuse_class_options(model, abstain=abstain)
            return cls(*shares)
        return cls(*shares, held_out_rows(model), model.seen_classes_)

    def abstention(self, card: Scorecard) -> pd.DataFrame | None:
        if not card.has_probabilities:
            return None
        rows = card.rows
        sureness = confidences(rows.probabilities, rows.predicted)
        usual = np.quantile(sureness, _SHARES_PASSED, weights=rows.weights, method="inverted_cdf")
        cutoffs = [(cutoff, np.nan) for cutoff in np.unique(usual)]
        if self.abstain is not None and (held_out := self.held_out) is not None:
            decided = replace(held_out, predicted=card.objective.decide(held_out.probabilities))
            cutoffs.append((choose_cutoff(decided, self.abstain).confidence, self.abstain))
        records = [
            {"passed": np.average(sureness < cutoff, weights=rows.weights), "confidence": cutoff}
            | _share("error", rows, rows.predicted != rows.truth, among=sureness >= cutoff)
            | {"target": target}
            for cutoff, target in cutoffs
        ]
        return pd.DataFrame(records).sort_values("passed", kind="stable", ignore_index=True)

    def sets(self, card: Scorecard) -> pd.DataFrame | None:
        if self.coverage is None or self.held_out is None or self.seen_classes is None:
            return None
        rows, least = card.rows, least_probabilities(self.held_out, self.coverage)
        is_in = prediction_sets(rows.probabilities[:, : len(least)], least, self.seen_classes)
        is_in = np.pad(is_in, [(0, 0), (0, rows.probabilities.shape[1] - len(least))])
        holds = is_in[np.arange(len(is_in)), rows.truth]
        parts: dict[Any, Mask] = {None: np.ones(len(holds), bool)}
        parts |= {card.target.spell(code): rows.truth == code for code in np.unique(rows.truth)}
        return pd.DataFrame(
            {"class": name, "rows": rows.weights[among].sum()}
            | _share("coverage", rows, holds, among)
            | {"size": np.average(is_in[among].sum(axis=1), weights=rows.weights[among])}
            for name, among in parts.items()
        )

    def bounds(self, card: Scorecard) -> pd.DataFrame | None:
        if self.coverage is None or not card.is_numeric:
            return None
        rows, (predicted, low, high) = card.rows, card.rows.probabilities.T
        holds = (low <= rows.truth) & (rows.truth <= high)
        fifths = np.searchsorted(np.quantile(predicted, _FIFTHS, method="lower"), predicted)
        parts = [np.ones(len(holds), bool), *(fifths == fifth for fifth in np.unique(fifths))]
        return pd.DataFrame(
            {"from": predicted[among].min(), "to": predicted[among].max()}
            | {"rows": rows.weights[among].sum(), **_share("coverage", rows, holds, among)}
            | {"width": np.average((high - low)[among], weights=rows.weights[among])}
            for among in parts
        )

    def facts(self, card: Scorecard) -> dict[str, Any]:
        frames = {"abstention": self.abstention(card), "sets": self.sets(card)}
        frames["bounds"] = self.bounds(card)
        return {name: json_records(frame) for name, frame in frames.items() if frame is not None}

    def grids(self, card: Scorecard) -> list[Grid]:
        grids = []
        if (trade := self.abstention(card)) is not None and len(trade) > 1:
            grids.append(_abstention_grid(trade))
        if (sets := self.sets(card)) is not None and self.coverage is not None:
            grids.append(_sets_grid(sets, self.coverage))
        if (bounds := self.bounds(card)) is not None and self.coverage is not None:
            grids.append(_bounds_grid(bounds, self.coverage))
        return grids


def _share(name: str, rows: Predictions, counts: Mask, among: Mask) -> dict[str, float]:
    share, n_rows = np.nan, 0.0
    if among.any():
        share = float(np.average(counts[among], weights=rows.weights[among]))
        n_rows = share_counts(rows.take(among))["covered" if rows.is_numeric else "accuracy"]
    found = wilson(share, n_rows)
    return {name: share, "low": found.low, "high": found.high}


def _with_interval(share: float, low: float, high: float) -> list[str]:
    return [share_text(share), "" if np.isnan(low) else f"{low:.1%} to {high:.1%}"]


def _abstention_grid(trade: pd.DataFrame) -> Grid:
    rows = []
    for passed, confidence, *error, target in trade.itertuples(index=False):
        is_asked = not np.isnan(target)
        texts = [
            f"{passed:.1%}" + f", by --abstain {target:g}" * is_asked,
            f"{confidence:.4f}" if 0 < passed < 1 else "",
            *_with_interval(*error),
        ]
        rows.append([Cell(text, "strong" if is_asked else "plain") for text in texts])
    header = ["passed on", "confidence under", "errors in the rest", "95% interval"]
    return Grid(header, rows, "If the least sure rows went to a person")


def _sets_grid(sets: pd.DataFrame, coverage: float) -> Grid:
    rows = [
        [Cell(name if place else "all"), Cell(amount_text(n_rows))]
        + [Cell(text) for text in [*_with_interval(*held), f"{size:.2f}"]]
        for place, (name, n_rows, *held, size) in enumerate(sets.itertuples(index=False))
    ]
    header = ["true class", "rows", "in its set", "95% interval", "mean set size"]
    return Grid(header, rows, f"Sets of {100 * coverage:g}% coverage")


def _bounds_grid(bounds: pd.DataFrame, coverage: float) -> Grid:
    rows = [
        [Cell(f"{quantity_text(least)} to {quantity_text(most)}" if place else "all")]
        + [Cell(x) for x in [amount_text(n_rows), *_with_interval(*held), quantity_text(width)]]
        for place, (least, most, n_rows, *held, width) in enumerate(bounds.itertuples(index=False))
    ]
    header = ["predictions", "rows", "within the bounds", "95% interval", "mean width"]
    return Grid(header, rows, f"Bounds of {100 * coverage:g}% coverage")
