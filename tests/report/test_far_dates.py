"""Dates that stand for "always" or "never"."""

import numpy as np
import pandas as pd
import pytest

import secondguess as sg


@pytest.mark.parametrize("far", ["9999-12-31", "0001-01-01"])
def test_reports_are_written_with_far_dates(far, tmp_path):
    random = np.random.default_rng(0)
    days, is_far = random.integers(0, 900, 300), random.random(300) < 0.2
    ends = np.where(is_far, far, (np.datetime64("2021-01-01") + days).astype(str))
    ends[::30] = ""
    fees = np.where(is_far, 20, days / 100) + random.normal(size=300)
    table = pd.DataFrame({"ends": ends, "x": random.normal(size=300), "fee": fees})
    table[:150].to_csv(old := tmp_path / "old.csv", index=False)
    table[150:].to_csv(new := tmp_path / "new.csv", index=False)
    model = sg.train(old, "fee", model="knn").model
    assert "far dates drawn at the edge" in sg.explain(model, new).to_html()
    assert far in sg.inspect(old, "fee").to_html()
    assert "No alarm" in sg.monitor(model, new, time="ends", accept="base_rate").to_html()
