"""The twin of ``TablePreparer``. Text that it reads as numbers or dates comes in as those."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from secondguess.storage.onnx import ops
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor, apply
from secondguess.storage.onnx.text import TextColumn, refuse_text, text_scores
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import GroupRare
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.schema import Schema
from secondguess.table.temporal import DAY, ZONE_SPAN, utc_offsets


def for_learner(preparer: TablePreparer, rows: Rows) -> Rows:
    """The twin of ``preparer._for_learner``."""
    scores = preparer.scores_
    texts = scores or [at for at, x in enumerate(preparer.steps_) if isinstance(x, TextFeatures)]
    are_read = [isinstance(rows.schema[at], TextColumn) for at, x in scores.items() if x]
    if texts and not (scores and preparer.ngrams == "words" and all(are_read)):
        raise refuse_text([rows.schema[at].name for at in texts])
    schema = preparer._learner_schema() if scores else preparer.output_schema_
    return _transformed(preparer, rows, schema)


def _transformed(preparer: TablePreparer, rows: Rows, schema: Schema) -> Rows:
    steps = list(enumerate(preparer.steps_))
    grouped = {
        at: step.apply(rows.schema[at], np.arange(len(rows.schema[at].values), dtype=float))[0][1]
        for at, step in steps
        if isinstance(step, GroupRare)
    }
    blocks, sources, columns = [rows.recoded(grouped)], [], []
    made, width = iter(schema), len(rows.schema)
    for at, step in steps:
        if not step.is_used:
            continue
        given: Any = rows.schema[at]
        column, cells, added = next(made), rows.cells[:, at : at + 1], []
        # A column that is kept may still hold unseen values.
        columns.append(column if at in grouped or isinstance(step, TextFeatures) else given)
        if isinstance(step, ReadTimes):
            added = [_hours(cells)]
        elif isinstance(step, TextFeatures):
            added = [apply("IsNaN", cells).astype(np.float64)]
        else:
            sources.append(at)
        if isinstance(step, SplitDate):
            parts = _date_parts(_local(cells, step.zone))
            added = [parts[name] for name in step.parts]
            columns += islice(made, len(added))
        for scores in preparer.scores_.get(at, ()):
            added.append(ops.where(apply("IsNaN", cells), 0, text_scores(scores, given.strings)))
            columns += islice(made, len(scores.offsets))
        n_added = sum(block.shape[1] for block in added)
        sources += range(width, width := width + n_added)
        blocks += added
    return Rows(replace(rows.schema, columns=tuple(columns)), ops.concatenate(blocks)[:, sources])


def _divmod(x: Tensor, divisor: int) -> tuple[Tensor, Tensor]:
    quotient = ops.floor(x / divisor)
    return quotient, x - quotient * divisor


def _hours(seconds: Tensor) -> Tensor:
    """Added up as the preparer does, so that it rounds alike."""
    hour, rest = _divmod(seconds, 3600)
    minute, second = _divmod(rest, 60)
    return hour + minute / 60 + second / 3600


def _local(seconds: Tensor, zone: str) -> Tensor:
    """On a zone's clocks, by adding up each of their changes so far."""
    days = np.append(np.arange(*ZONE_SPAN, DAY), ZONE_SPAN[1])
    offsets = utc_offsets(days, zone)
    if not len(changed := np.flatnonzero(np.diff(offsets))):
        return seconds + offsets[0] if offsets[0] else seconds
    before, after = days[changed], days[changed + 1]
    while (after - before).max() > 1:
        middle = (before + after) // 2
        is_before = utc_offsets(middle, zone) == offsets[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    steps = (seconds >= after).astype(np.float64) @ np.diff(offsets)[changed, None]
    return seconds + (steps + offsets[0])


def _date_parts(seconds: Tensor) -> dict[str, Tensor]:
    """Years are counted from March, which puts each leap day last."""
    days, time = _divmod(ops.floor(seconds), DAY)
    hour, minute = _divmod(ops.floor(time / 60), 60)
    # 1970 began 719,468 days after March of the year 0. Four centuries have 146,097 days.
    _, of_century = _divmod((days + 719_468) * 4 + 3, 146_097)
    _, of_year = _divmod(ops.floor(of_century / 4) * 4 + 3, 1461)
    # Five months from March have 153 days, and so have the next five.
    month, of_month = _divmod(ops.floor(of_year / 4) * 5 + 2, 153)
    return {
        "month": _divmod(month + 2, 12)[1] + 1,
        "day": ops.floor(of_month / 5) + 1,
        "weekday": _divmod(days + 3, 7)[1] + 1,
        "hour": hour + minute / 60,
    }
