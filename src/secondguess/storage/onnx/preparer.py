"""The twin of ``TablePreparer``. Text that it reads as numbers or dates comes in as those."""

import csv
import io
import shlex
from dataclasses import replace
from itertools import compress

import numpy as np

from secondguess.runtime.errors import DataError, listing
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.table import Rows
from secondguess.storage.onnx.tensor import Tensor
from secondguess.table.preparing.dates import ReadTimes, SplitDate
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import GroupRare
from secondguess.table.preparing.text import TextFeatures
from secondguess.table.temporal import ZONE_SPAN, utc_offsets

_DAY = 86_400


def prepared(preparer: TablePreparer, rows: Rows) -> Rows:
    """The twin of ``preparer._transform``."""
    steps = list(enumerate(preparer.steps_))
    is_text = [isinstance(step, TextFeatures) or at in preparer.scores_ for at, step in steps]
    _refuse_text(list(compress(rows.schema.names, is_text)))
    grouped = {
        at: step.apply(rows.schema[at], np.arange(len(rows.schema[at].values), dtype=float))[0][1]
        for at, step in steps
        if isinstance(step, GroupRare)
    }
    blocks, sources = [rows.recoded(grouped)], []
    made = iter(preparer.output_schema_)
    columns = []
    for at, step in steps:
        if not step.is_used:
            continue
        column = next(made)
        # A column that is kept may still hold unseen values.
        columns.append(column if at in grouped else rows.schema[at])
        cells, added = rows.cells[:, at : at + 1], []
        if isinstance(step, ReadTimes):
            added = [_hours(cells)]
        else:
            sources.append(at)
        if isinstance(step, SplitDate):
            parts = _date_parts(_local(cells, step.zone))
            added = [parts[name] for name in step.parts]
            columns += [next(made) for _ in added]
        first = len(rows.schema) + len(blocks) - 1
        sources += range(first, first + len(added))
        blocks += added
    return Rows(replace(rows.schema, columns=tuple(columns)), ops.concatenate(blocks)[:, sources])


def _refuse_text(names: list[str]) -> None:
    if names:
        them = "it" if len(names) == 1 else "them"
        csv.writer(listed := io.StringIO(), lineterminator="").writerow(names)
        raise DataError(
            f"The model reads {listing(names, len(names))} as free text, which ONNX cannot split "
            f"into words as it does. Train again without {them}: add --drop "
            f"{shlex.quote(listed.getvalue())} (in Python, drop={names!r}, for train or for a "
            "model's TablePreparer)."
        )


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
    days = np.append(np.arange(*ZONE_SPAN, _DAY), ZONE_SPAN[1])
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
    days, time = _divmod(ops.floor(seconds), _DAY)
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
