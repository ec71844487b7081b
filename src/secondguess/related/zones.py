"""Between instants and a zone's wall clock, in exact microseconds."""

import numpy as np
import pandas as pd

from secondguess.io.feature_plan import DAY, SECOND
from secondguess.table.temporal import ZONE_SPAN, utc_offsets


def on_wall(instants: np.ndarray, zone: str | None) -> np.ndarray:
    if zone in (None, "UTC"):
        return instants
    return instants + SECOND * utc_offsets(instants / SECOND, zone).astype(np.int64)


def from_wall(shown: np.ndarray, zone: str, *, is_early: bool = False) -> np.ndarray:
    """A time that the clocks showed twice is the second, unless it ``is_early``."""
    if zone == "UTC":
        return shown
    near = shown.clip(int(ZONE_SPAN[0]) * SECOND, int(ZONE_SPAN[1]) * SECOND)
    instants = pd.DatetimeIndex(near.astype("M8[us]")).tz_localize(
        zone, ambiguous=np.full(len(shown), is_early), nonexistent="shift_forward"
    )
    return shown - near + np.asarray(instants.tz_convert(None), "M8[us]").view(np.int64)


def day_ends(instants: np.ndarray, zone: str) -> np.ndarray:
    """The last moment of the day that a midnight starts. Any other time is its own end."""
    shown = on_wall(instants, zone)
    return np.where(shown % DAY, instants, from_wall(shown + DAY, zone, is_early=True) - 1)
