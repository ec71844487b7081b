"""What a model keeps of its training rows: summaries, synthetic rows and a coarse fingerprint."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from secondguess.core.estimators.text_profile import Readers, TextSummary, summarise_text
from secondguess.core.scoring.metrics import Predictions
from secondguess.core.scoring.objective import Objective
from secondguess.core.splitting.folds import design_effect
from secondguess.runtime.arrays import Codes, Floats, Indices, Mask, Targets
from secondguess.runtime.derived import derived
from secondguess.runtime.options import FLAG, one_of
from secondguess.runtime.parallel import random_generator
from secondguess.runtime.upgrades import Upgrade
from secondguess.table.blurring import coarse, round_range
from secondguess.table.examples import Examples, are_people
from secondguess.table.preparing.steps import KEEP, Step, group_others
from secondguess.table.schema import Column, Schema
from secondguess.table.synthetic import synthetic_rows
from secondguess.table.table import Table

MAX_ROWS = 5000
# A wide table keeps fewer rows, so as to stay within this many cells, but never under MIN_ROWS.
MAX_CELLS = 250_000
MIN_ROWS = 200
MEAN = "mean"

# Summaries, nothing, or real rows.
ProfileOption: TypeAlias = bool | Literal["rows"]
PROFILE = FLAG | one_of("rows")


@dataclass(frozen=True, eq=False)
class ColumnSummary:
    """One column that the model uses, over all the rows.

    ``position`` is its place in the sample. A categorical column has the ``counts`` of its values,
    and any other has its range.
    """

    position: int
    column: Column
    missing_share: float
    low: float = np.nan
    high: float = np.nan
    counts: Indices | None = None


@dataclass(frozen=True, eq=False)
class Profile:
    """``sample`` holds rows as the model takes them. Their ``origin`` is "synthetic"; "real", for
    rows drawn at random that a user asked to keep; or "old", for those of 0.2.0 and before.

    Columns that the model drops are empty in it, and free text is reduced to an outline. A model
    would not predict those as it does real texts, so give it the ``scored_sample``.
    ``held_out`` has the sample's out-of-fold outputs, and zeros for a row that has none. Beside a
    synthetic row, ``y`` and ``held_out`` are those of some real row of its neighbourhood.
    """

    sample: Table
    y: Targets
    held_out: Floats | None
    steps: tuple[Step, ...]
    summaries: tuple[ColumnSummary, ...]
    n_rows: int
    origin: str = "real"
    # How many held-out rows tell as much of the error rate as one independent row would.
    design_effect: float = 1.0
    # The part of synthetic rows that may be like no real row.
    stray_share: float = 0.0
    texts: tuple[TextSummary, ...] = ()
    # For a number, the ``MEAN`` and the held-out errors of all the rows. Those of the sample hang
    # on which large values it drew.
    figures: dict[str, float] = field(default_factory=dict)

    _upgrades: ClassVar = [
        Upgrade("origin", add={"origin": "old"}),
        Upgrade("design-effect", add={"design_effect": 1.0}),
        Upgrade("strays", add={"stray_share": 0.0}),
        Upgrade("texts", add={"texts": ()}),
        Upgrade("figures", add={"figures": {}}),
    ]

    @derived()
    def scored_sample(self) -> Table:
        """In which whatever stands for a text brings the scores of real ones."""
        sample = self.sample
        for text in self.texts:
            if self.origin == "synthetic" or not self.steps[text.position].needs_values:
                sample = text.scored(sample)
        return sample

    def rare_share(self, position: int, known: Column) -> float:
        """The part of the rows whose category was too rare for the model to know."""
        for summary in self.summaries:
            if summary.position == position and summary.counts is not None:
                is_rare = known.codes_of(summary.column.values) < 0
                return float(summary.counts[is_rare].sum() / self.n_rows)
        return 0.0

    def values(self, table: Table, summary: ColumnSummary) -> tuple[Column, Floats]:
        """A column of a table like the sample, in the terms of its summary."""
        position = summary.position
        return self.steps[position].measure(table.schema[position], table.cells[:, position])

    def summarised(self, known: Schema, groups: Codes | None = None) -> "Profile":
        """With synthetic rows. Categories that are not ``known`` become one, which is "(rare)"."""
        if self.origin == "synthetic":
            return self
        columns, cells = list(self.sample.schema), self.sample.cells.copy()
        summaries = []
        for summary in self.summaries:
            at = summary.position
            if summary.counts is not None:
                group = _grouping(summary.column, known[at]).apply
                ((column, codes),) = group(
                    summary.column, np.arange(len(summary.counts), dtype=float)
                )
                counts = np.bincount(codes.astype(np.intp), summary.counts, len(column.values))
                summary = replace(summary, column=column, counts=counts.astype(np.intp))
                ((columns[at], cells[:, at]),) = group(columns[at], cells[:, at])
            elif summary.low < summary.high:
                low, high = round_range(summary.low, summary.high)
                summary = replace(summary, low=low, high=high)
            summaries.append(summary)
        unit = (
            len(cells) / len(np.unique(groups)) if groups is not None and are_people(groups) else 1
        )
        real = Table(replace(self.sample.schema, columns=tuple(columns)), cells)
        sample, donors, strays = synthetic_rows(real, self.steps, unit)
        y, held_out = _blurred_outcomes(self.y, self.held_out)
        held_out = None if held_out is None else held_out[donors]
        parts = (sample, y[donors], held_out, self.steps, tuple(summaries), self.n_rows)
        texts = []
        for text in self.texts:
            at = text.position
            named = self.steps[at].known(known[at]).codes_of(sample.schema[at].values) >= 0
            texts.append(text.from_donors(donors, np.append(named, True)[sample.codes(at)]))
        return Profile(*parts, "synthetic", self.design_effect, strays, tuple(texts), self.figures)

    def _is_sound(self) -> bool:
        schema, cells = self.sample.schema, self.sample.cells
        codes = np.nan_to_num(cells[:, schema.is_nominal], nan=-1)
        return (
            cells.shape == (len(self.y), len(self.steps))
            and 1 <= self.design_effect < np.inf
            and all(isinstance(figure, float) for figure in self.figures.values())
            and bool(((codes >= -1) & (codes < schema.n_values[schema.is_nominal])).all())
            and (self.held_out is None or len(self.held_out) == len(self.y))
            and all(0 <= summary.position < len(schema) for summary in self.summaries)
            and all(schema[x.position].is_nominal for x in self.texts)
            and all(x.blocks.shape == (len(self.y),) for x in self.texts)
        )


@dataclass(frozen=True, eq=False)
class SampleKeys:
    """The weights, groups and times of a profile's real rows."""

    weights: Floats
    groups: Codes | None
    times: Floats | None


class RealRows(NamedTuple):
    """There are no ``keys`` once the model has learned from other rows too."""

    profile: Profile
    keys: SampleKeys | None
    gap: float


def take_rows(
    examples: Examples, steps: Sequence[Step], held_out: Floats | None, readers: Readers, least: int
) -> RealRows:
    """``steps`` say what the model does with each column. A kept word has ``least`` rows."""
    table, rows = examples.table, np.flatnonzero(examples.weights)
    cells = table.cells if len(rows) == len(table) else table.cells[rows]
    summaries = tuple(
        _summarise(position, *step.measure(column, np.ascontiguousarray(cells[:, position])))
        for position, (column, step) in enumerate(zip(table.schema, steps, strict=True))
        if step.is_used
    )
    drawn = examples.take(rows := sampled_rows(examples))
    kept = zip(steps, table.schema, drawn.table.cells.T, strict=True)
    columns, stand_ins = zip(*(step.stand_in(column, x) for step, column, x in kept), strict=True)
    sample = Table(replace(table.schema, columns=columns), np.column_stack(stand_ins))
    held_out = None if held_out is None else held_out[rows]
    profile = Profile(sample, examples.y[rows], held_out, tuple(steps), summaries, len(cells))
    by_holder = drawn if are_people(drawn.groups) else replace(drawn, groups=None)
    texts = (
        summarise_text(by_holder, at, steps[at], scores, least)
        for at, scores in readers.items()
        if scores and steps[at].is_used
    )
    profile = replace(profile, texts=tuple(filter(None, texts)))
    if held_out is not None and examples.groups is not None and not examples.is_numeric:
        tested = held_out.any(axis=1)
        wrong = (held_out.argmax(axis=1) != profile.y)[tested]
        effect = design_effect(
            wrong - wrong.sum() / max(len(wrong), 1), examples.groups[rows][tested]
        )
        profile = replace(profile, design_effect=effect)
    return RealRows(profile, SampleKeys(drawn.weights, drawn.groups, drawn.times), examples.gap)


def with_figures(
    real: RealRows, examples: Examples, held_out: Floats | None, objective: Objective
) -> RealRows:
    """Each row counts alike, as in the sample."""
    if not examples.is_numeric or held_out is None:
        return real
    counted = examples.weights > 0
    rows = Predictions(examples.y, held_out[:, 0], held_out, counted.astype(np.float64))
    figures = {MEAN: float(examples.y[counted].mean())}
    if (tested := counted & held_out.any(axis=1)).any():
        errors = [objective.lead, *map(objective.metric, ["rmse", "mae"])]
        figures |= {metric.name: metric.compute(rows.take(tested)) for metric in errors}
    return real._replace(profile=replace(real.profile, figures=figures))


def _grouping(column: Column, known: Column) -> Step:
    return KEEP if (known.codes_of(column.values) >= 0).all() else group_others(known)


def _blurred_outcomes(y: Targets, held_out: Floats | None) -> tuple[Targets, Floats | None]:
    """A number may be one row's own, so it is rounded, and its prediction moves with it.

    The rounding of a large claim can be more than all that was predicted. That prediction stays,
    since a deviance goes by its ratio to the truth.
    """
    if y.dtype.kind != "f":
        return y, held_out
    errors = np.abs(y - (np.median(y) if held_out is None else held_out[:, 0]))
    rounded = coarse(y * 1.0, np.maximum(errors, np.median(errors)))
    if held_out is None:
        return rounded, None
    moved = held_out + (rounded - y)[:, None]
    return rounded, np.where(np.abs(moved - held_out) < np.abs(held_out) / 20, moved, held_out)


def sampled_rows(examples: Examples) -> Indices:
    """The rows that a profile keeps."""
    rows = np.flatnonzero(examples.weights)
    size = np.clip(MAX_CELLS // len(examples.table.schema), MIN_ROWS, MAX_ROWS)
    if len(rows) > size:
        rows = np.sort(random_generator(0).choice(rows, size, replace=False))
    return rows


def as_held_out(outputs: Floats, tested: Mask) -> Floats:
    """Zeros mark a row that was not tested, so a prediction of 0 is put just above it."""
    is_zero = tested & ~outputs.any(axis=1)
    return np.where(is_zero[:, None], np.finfo(float).tiny, outputs)


def in_proportion(examples: Examples) -> Examples:
    """With weights of 1 or 0, drawn so that the rows with a 1 are a fair sample of the weighted."""
    chances = examples.weights / examples.weights.max()
    return examples.with_weights((random_generator(0).random(len(chances)) < chances) * 1.0)


def _summarise(position: int, column: Column, cells: Floats) -> ColumnSummary:
    present = cells[~np.isnan(cells)]
    summary = ColumnSummary(position, column, 1 - len(present) / len(cells))
    if column.is_nominal:
        return replace(
            summary, counts=np.bincount(present.astype(np.intp), None, len(column.values))
        )
    if not len(present):
        return summary
    return replace(summary, low=float(present.min()), high=float(present.max()))


Hashes: TypeAlias = NDArray[np.uint64]

# A number's last bits can change when a spreadsheet saves it again.
_LOOSE_BITS = 12
_MOST_ROWS = 16_384
# So 22% of the buckets are filled, and as many of all other rows match.
_BUCKETS_A_ROW = 4
# The chance of finding an overlap where there is none.
_LEVEL = 1e-4
_ALL = 2**64 - 1


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The ``buckets`` that the training rows' hashes fall in, of those that are up to ``limit``.

    ``twin_share`` is the part of the rows that equal another, and so about the part of new rows
    that equal one of them. Files of 0.2.0 and before have a bucket for every hash.
    """

    buckets: NDArray[np.unsignedinteger]
    n_buckets: int
    limit: int
    twin_share: float

    _upgrades: ClassVar = [
        Upgrade(
            "buckets",
            rename={"lowest": "buckets"},
            add={
                "n_buckets": _ALL,
                "limit": lambda old: (
                    int(old["buckets"][-1]) if len(old["buckets"]) == 4096 else _ALL
                ),
            },
        )
    ]

    def overlap(self, hashes: Hashes) -> float:
        """About what part of these rows were trained on; 0 where chance explains the matches."""
        distinct, counts = np.unique(hashes[hashes <= self.limit], return_counts=True)
        matches = np.isin(distinct % np.uint64(self.n_buckets), self.buckets)
        twins, filled = self.twin_share, len(self.buckets) / self.n_buckets
        chance = twins + (1 - twins) * filled
        doubt = 2 * np.sqrt(twins * (1 - twins) / max(len(self.buckets), 1))
        if not matches.any() or chance + doubt >= 1:
            return 0.0
        if bdtrc(matches.sum() - 1, len(matches), chance + doubt) > _LEVEL:
            return 0.0
        return max(float((np.average(matches, weights=counts) - chance) / (1 - chance)), 0.0)

    def coarsened(self) -> "Fingerprint":
        if self.n_buckets != _ALL:
            return self
        limit = self.limit if self.limit == _ALL else self.limit >> 32 << 32
        return _sketch(self.buckets.astype(np.uint64), limit, self.twin_share)


def take_fingerprint(table: Table) -> Fingerprint:
    return fingerprint_of_some(row_hashes(table))


def hash_limit(n_rows: int) -> int:
    """A fingerprint of so many rows needs only the hashes up to this."""
    return _ALL * min(_MOST_ROWS, n_rows) // n_rows


def fingerprint_of_some(hashes: Hashes, limit: int | None = None) -> Fingerprint:
    """From the hashes up to the limit, or else from all, with their repeats."""
    distinct, counts = np.unique(hashes, return_counts=True)
    twin_share = float(counts[counts > 1].sum() / max(counts.sum(), 1))
    return _sketch(distinct, limit or hash_limit(len(distinct)), twin_share)


def _sketch(hashes: Hashes, limit: int, twin_share: float) -> Fingerprint:
    hashes = hashes[hashes <= limit]
    n_buckets = _BUCKETS_A_ROW * int(np.clip(len(hashes), 1, _MOST_ROWS))
    buckets = np.flatnonzero(np.bincount((hashes % np.uint64(n_buckets)).astype(np.intp)))
    return Fingerprint(buckets.astype(np.uint16), n_buckets, limit, twin_share)


def row_hashes(table: Table) -> Hashes:
    """Written out, with SplitMix64's mixer, since model files rely on it never changing."""
    hashes = np.zeros(len(table), np.uint64)
    for cells in table.cells.T:
        # No cell is infinite, so that can stand for every NaN. Adding zero makes -0 into 0.
        bits = np.where(np.isnan(cells), np.inf, cells + 0.0).view(np.uint64)
        hashes += ((bits + 2 ** (_LOOSE_BITS - 1)) >> _LOOSE_BITS) + 0x9E3779B97F4A7C15
        hashes = (hashes ^ (hashes >> 30)) * 0xBF58476D1CE4E5B9
        hashes = (hashes ^ (hashes >> 27)) * 0x94D049BB133111EB
        hashes ^= hashes >> 31
    return hashes
