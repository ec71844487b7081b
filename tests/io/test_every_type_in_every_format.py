"""A model answers for a file as it does for the frame that was written to it, or says why not."""

from datetime import time
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import secondguess as sg
from secondguess.io.writing import write_table

N_ROWS = 40


def columns_of_every_type(seed):
    """The classes, and columns that each tell something of them."""
    random = np.random.default_rng(seed)
    x = random.normal(size=N_ROWS)
    whole, level = (x * 30).astype(int), np.digitize(x, [-0.5, 0.5])
    absent = random.random(N_ROWS) < 0.15
    spans = pd.Series(pd.to_timedelta(whole * 5_400, "s"))
    days = pd.Timestamp("2024-03-01") + pd.Series(pd.to_timedelta(whole * 9, "D"))
    moments = pd.Timestamp("2024-03-10") + spans

    def labels(*values):
        return pd.Series(np.array(values, object)[level].tolist())

    columns = {
        "float": pd.Series(x.round(6)).mask(absent),
        "float32": pd.Series(whole / 4, dtype="float32"),
        "int": pd.Series(whole),
        "nullable_int": pd.Series(whole, dtype="Int64").mask(absent),
        "decimal": pd.Series([Decimal(int(n)) / 100 for n in whole]),
        "bool": pd.Series(x > 0),
        "nullable_bool": pd.Series(x > 0, dtype="boolean").mask(absent),
        "text": labels("Zürich", 'a, "b"', "two\nlines").mask(absent),
        "code": labels("007", "7", "V57"),
        "category": labels("low", "mid", "high").astype("category").mask(absent),
        "int_category": labels(10, 20, 30).astype("category"),
        "date": days.dt.date,
        "datetime": moments.mask(absent),
        "far_datetime": pd.Series(
            np.datetime64("5000-01-01", "us") + whole * np.timedelta64(3_000, "D")
        ),
        "zoned": moments.dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
        "duration": spans.mask(absent),
        "arrow_duration": spans.astype("duration[us][pyarrow]"),
        "time": pd.Series([time(12 + n // 12, n % 60) for n in whole]),
        "period": days.dt.to_period("M"),
        "interval": pd.cut(pd.Series(x), [-9, -0.5, 0.5, 9]),
        "list": pd.Series([["a"] * n for n in level]),
    }
    return np.where(x + random.normal(size=N_ROWS) > 0, "yes", "no"), columns


def by_polars(method):
    return lambda frame, path: getattr(pl.from_pandas(frame), method)(path)


def by_readstat(write):
    """Its formats have no time zones."""

    def without_zone(column):
        is_zoned = isinstance(column.dtype, pd.DatetimeTZDtype)
        return column.dt.tz_localize(None) if is_zoned else column

    return lambda frame, path: write(frame.assign(x=without_zone(frame["x"])), path)


def to_folder(frame, path):
    path.mkdir()
    for part, start in enumerate(range(0, N_ROWS, 15)):
        frame[start : start + 15].to_parquet(path / f"part-{part}.parquet", index=False)


WRITERS = {
    "ours.csv": write_table,
    "ours.tsv": write_table,
    "ours.xlsx": write_table,
    "ours.parquet": write_table,
    "pandas.csv": lambda frame, path: frame.to_csv(path, index=False, sep=";", decimal=","),
    "pandas.jsonl": lambda frame, path: frame.to_json(
        path, orient="records", lines=True, date_format="iso", default_handler=str
    ),
    "pandas.parquet": pd.DataFrame.to_parquet,
    "pandas.dta": lambda frame, path: frame.to_stata(path, write_index=False, version=118),
    "folder.parquet": to_folder,
    "polars.parquet": by_polars("write_parquet"),
    "polars.jsonl": by_polars("write_ndjson"),
    "readstat.sav": by_readstat(pyreadstat.write_sav),
    "readstat.xpt": by_readstat(pyreadstat.write_xport),
}
# What the other programs, or their older releases, cannot write, or write as another type.
UNWRITTEN = {
    "pandas.dta": "decimal date far_datetime zoned duration arrow_duration time period list",
    "pandas.jsonl": "arrow_duration",
    "pandas.parquet": "interval",
    "folder.parquet": "interval",
    "polars.jsonl": "interval",
}
REFUSED = {
    ("zoned", "readstat.sav"): "had the time zone America/New_York in training",
    ("zoned", "readstat.xpt"): "had the time zone America/New_York in training",
    ("period", "polars.jsonl"): "'x'.*date",  # Polars writes the periods' ordinals.
}


@pytest.mark.parametrize("kind", columns_of_every_type(0)[1])
def test_a_file_gives_the_answers_of_its_frame(tmp_path, kind):
    y, columns = columns_of_every_type(seed=list(kind.encode()))
    frame = pd.DataFrame({"x": columns[kind], "n": np.arange(N_ROWS) % 3})
    model = sg.NaiveBayesClassifier().fit(frame, y)
    expected = model.predict_proba(frame)
    assert np.ptp(expected[::3, 0]) > 0.05, "The column must matter to the answers."
    for name, write in WRITERS.items():
        if kind in UNWRITTEN.get(name, "").split():
            continue
        write(frame, path := tmp_path / name)
        # Without the model, text gives no time zone, and a typed column of text stays text.
        needs_model = kind == "zoned" or ("duration" in kind and name.startswith("readstat"))
        for like in [model] if needs_model else [model, None]:
            if cause := REFUSED.get((kind, name)):
                with pytest.raises(sg.DataError, match=cause):
                    model.predict_proba(sg.read_table(path, like=like))
            else:
                found = model.predict_proba(sg.read_table(path, like=like))
                np.testing.assert_allclose(found, expected, err_msg=f"{name}, like={like}")
