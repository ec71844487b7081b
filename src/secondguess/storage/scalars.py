"""Single values that JSON has no type for: each is a tag, followed by text or numbers."""

from collections.abc import Callable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pandas as pd


class Scalar(NamedTuple):
    kind: type
    parts: Callable[[Any], list[Any]]
    build: Callable[..., Any]


def _as_text(value: object) -> list[Any]:
    return [str(value)]


def _datetime_parts(moment: datetime) -> list[Any]:
    """A time zone is kept as its offset, which leaves the time equal and printed the same."""
    return [moment.isoformat()]


def _random_state(name: str, key: list[int], position: int, *gaussian: Any) -> Any:
    if not 0 <= position <= len(key):  # NumPy would read outside the key.
        raise ValueError("The position lies outside the key.")
    random = np.random.RandomState()
    random.set_state((name, np.array(key, dtype=np.uint32), position, *gaussian))  # type: ignore[arg-type]
    return random


SCALARS = {
    "float": Scalar(float, _as_text, float),
    "bytes": Scalar(bytes, lambda x: [x.hex()], bytes.fromhex),
    "decimal": Scalar(Decimal, _as_text, Decimal),
    "fraction": Scalar(
        Fraction, lambda x: [x.numerator, x.denominator], lambda n, d: Fraction(n, d)
    ),
    "uuid": Scalar(UUID, _as_text, UUID),
    "date": Scalar(date, _as_text, date.fromisoformat),
    "time": Scalar(time, _as_text, time.fromisoformat),
    "datetime": Scalar(datetime, _datetime_parts, datetime.fromisoformat),
    "timedelta": Scalar(timedelta, lambda x: [x.days, x.seconds, x.microseconds], timedelta),
    "range": Scalar(range, lambda x: [x.start, x.stop, x.step], range),
    "timestamp": Scalar(pd.Timestamp, _datetime_parts, pd.Timestamp),
    "duration": Scalar(pd.Timedelta, lambda x: [x.to_numpy()], pd.Timedelta),
    "period": Scalar(
        pd.Period, lambda x: [x.ordinal, x.freqstr], lambda n, f: pd.Period(ordinal=n, freq=f)
    ),
    "interval": Scalar(pd.Interval, lambda x: [x.left, x.right, x.closed], pd.Interval),
    "random_state": Scalar(
        np.random.RandomState,
        lambda x: [part.tolist() if np.ndim(part) else part for part in x.get_state()],
        _random_state,
    ),
}
TAGS = {scalar.kind: tag for tag, scalar in SCALARS.items()}
