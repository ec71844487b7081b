"""Parquet as pandas, Polars, Dask and Spark write it."""

import json
from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from secondguess import DataError, read_table
from secondguess.io import limits
from secondguess.io.batches import read_batches
from secondguess.io.settings import ReadSettings
from secondguess.workflows.compare.tables import table_files


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(pa.table(table) if isinstance(table, dict) else table, sink, **options)
    return sink.getvalue().to_pybytes()


def folder(path, files):
    for name, table in files.items():
        (path / name).parent.mkdir(parents=True, exist_ok=True)
        (path / name).write_bytes(table if isinstance(table, bytes) else parquet(table))
    return path


def test_a_folder_from_spark(tmp_path):
    files = {
        "_SUCCESS": b"",
        "year=2023/city=New%20York/.part-0.parquet.crc": b"crc",
        "year=2023/city=New%20York/part-0.snappy.parquet": {"x": [1, 2]},
        "year=2024/city=__HIVE_DEFAULT_PARTITION__/part-0.snappy.parquet": {"x": [3.5]},
        "_temporary/part-0.parquet": {"x": [9]},
    }
    frame = read_table(folder(tmp_path, files)).fillna({"city": "none"})
    assert frame.to_dict("list") == {
        "x": [1, 2, 3.5],
        "year": [2023, 2023, 2024],
        "city": ["New York", "New York", "none"],
    }
    assert table_files(tmp_path) == []


def test_a_folder_from_pandas_keeps_codes_and_reads_in_batches(tmp_path):
    frame = pd.DataFrame({"x": [1, 2, 3], "zip": ["007", "007", "120"]})
    frame.to_parquet(tmp_path / "t", partition_cols=["zip"])
    assert read_table(tmp_path / "t").to_dict("list") == frame.to_dict("list")
    batches = [batch.frame for batch in read_batches(tmp_path / "t", ReadSettings())]
    assert pd.concat(batches).to_dict("list") == frame.to_dict("list")


def test_a_partition_column_has_one_kind_in_all_batches(tmp_path):
    folder(tmp_path, {"k=1/part-0.parquet": {"x": [1]}, "k=a/part-0.parquet": {"x": [2]}})
    assert read_table(tmp_path)["k"].tolist() == ["1", "a"]
    with pytest.raises(DataError, match=r"column 'k' holds 'a'.*--nominal 'k'"):
        list(read_batches(tmp_path, ReadSettings()))


def test_parts_are_in_their_written_order_and_columns_match_by_name(tmp_path):
    files = {f"part.{n}.parquet": {"x": [n], "y": [-n]} for n in (10, 2)}
    frame = read_table(folder(tmp_path, files | {"part.3.parquet": {"y": [-3], "x": [3]}}))
    assert frame.to_dict("list") == {"x": [2, 3, 10], "y": [-2, -3, -10]}


@pytest.mark.parametrize(
    "other, message",
    [
        ({"b.parquet": {"z": [1]}}, "differ in the columns"),
        ({"b.parquet": {"x": ["a"]}}, "type differs"),
        ({"b.parquet": b"PAR1"}, "b.parquet is damaged"),
        ({"b.csv": b"x\n1\n"}, "not of Parquet files alone"),
        ({"_delta_log/0.json": b"{}"}, "Delta Lake"),
    ],
)
def test_folders_that_are_not_one_table(tmp_path, other, message):
    with pytest.raises(DataError, match=message):
        read_table(folder(tmp_path, {"a.parquet": {"x": [1]}} | other))


def test_a_folder_of_separate_tables_is_still_several_to_compare(tmp_path):
    folder(tmp_path, {"iris.parquet": {"x": [1]}, "wine.parquet": {"x": [2]}})
    assert [path.name for path in table_files(tmp_path)] == ["iris.parquet", "wine.parquet"]


def test_lists_are_text_and_structs_are_columns(read):
    table = {
        "tags": [["a", "b"], [], None],
        "home": [{"city": "Bath", "at": {"x": 1.5}}, None, {"city": None, "at": {"x": 2.0}}],
        "counts": pa.array([[("a", 1)], None, []], pa.map_(pa.string(), pa.int8())),
    }
    assert read(parquet(table)) == {
        "tags": ["['a', 'b']", "[]", None],
        "home.city": ["Bath", None, None],
        "home.at.x": [1.5, None, 2],
        "counts": ["[('a', 1)]", None, "[]"],
    }


@pytest.mark.parametrize(
    "index, columns",
    [
        (pd.Index([7, 3]), {}),
        (pd.Index([7, 3], name="id"), {"id": [7, 3]}),
        (pd.RangeIndex(5, 9, 2, name="id"), {"id": [5, 7]}),
        (pd.MultiIndex.from_tuples([("a", 1), ("b", 2)], names=["k", None]), {"k": ["a", "b"]}),
    ],
)
def test_only_a_named_index_is_a_column(read, index, columns):
    found = read(pd.DataFrame({"x": [1, 2]}, index).to_parquet())
    assert list(found.items()) == [*columns.items(), ("x", [1, 2])]


def test_metadata_of_pandas_that_no_longer_fits(read):
    frame = pd.DataFrame({"x": [1, 2, 3], "y": list("abc")}, pd.Index([7, 8, 9], name="id"))
    assert read(parquet(pa.table(frame).select(["y"]))) == {"y": list("abc")}
    ranged = pa.table(frame.set_axis(pd.RangeIndex(3, name="id")))
    assert read(parquet(ranged.slice(1))) == {"x": [2, 3], "y": ["b", "c"]}
    for about in ["{}", "[]", "no JSON", json.dumps({"index_columns": None, "columns": None})]:
        table = pa.table({"x": [1]}).replace_schema_metadata({"pandas": about})
        assert read(parquet(table)) == {"x": [1]}


def test_sparks_timestamps_keep_their_years(read):
    moments = [datetime(1, 1, 2), datetime(1500, 6, 1), datetime(9999, 12, 31, 23, 59)]
    data = parquet({"t": moments}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(data) == {"t": moments}


@pytest.mark.parametrize(
    "values, kind",
    [
        ([2**63 - 1, None], pa.int64()),
        ([2**64 - 1, None], pa.uint64()),
        ([True, None], pa.bool_()),
        ([timedelta(days=200_000), None], pa.duration("s")),
        ([timedelta(microseconds=-1), None], pa.duration("ns")),
        ([time(23, 59, 59), None], pa.time32("ms")),
        ([time(1, 2, 3), None], pa.time64("ns")),
        ([pd.Timestamp("2024-07-01 09:00", tz="Asia/Tokyo"), None], pa.timestamp("ms", "+09:00")),
    ],
)
def test_values_at_the_edge_of_their_types(read, values, kind):
    assert read(parquet({"x": pa.array(values, kind)})) == {"x": values}


def test_decimals_are_numbers_unless_too_long(read):
    table = {"price": [Decimal("0.10"), None], "id": [Decimal(10**24 + 1), None]}
    assert read(parquet(table)) == {"price": [0.1, None], "id": [str(10**24 + 1), None]}


@pytest.mark.parametrize("shape", ["text", "list", "struct", "numbers"])
def test_what_is_stored_once_counts_in_every_row(tmp_path, monkeypatch, shape):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    long = "x" * 5000
    cell = {"text": long, "list": [long], "struct": {"a": long}, "numbers": [0] * 200}[shape]
    folder(tmp_path, {"part-0.parquet": {"x": [cell] * 2000}})
    for source in (tmp_path, tmp_path / "part-0.parquet"):
        with pytest.raises(DataError, match="expands to more than 1 MiB"):
            read_table(source)
        sizes = [len(batch.frame) for batch in read_batches(source, ReadSettings())]
        assert sum(sizes) == 2000 and max(sizes) < 1000


def test_repeated_labels_past_the_limit_are_read_as_categories(saved, monkeypatch):
    monkeypatch.setattr(limits, "FREE_EXPANSION", 2**20)
    labels = ["b" * 200] * 9000 + [None] + ["a" * 200] * 9000
    frame = read_table(saved(parquet({"x": labels}), "t.parquet"))
    assert frame["x"].astype(object).where(frame["x"].notna(), None).tolist() == labels
    assert frame.memory_usage(deep=True).sum() < 2**20


def test_a_long_cell_is_refused(read):
    with pytest.raises(DataError, match="longer than 1,000,000"):
        read(parquet({"x": ["x" * (limits.MAX_CELL_LENGTH + 1)]}))


def test_damage_gives_only_our_error(saved):
    data = parquet({"x": np.arange(50), "y": ["a", "b"] * 25, "z": [[1.5]] * 50})
    random, n_refused = np.random.default_rng(0), 0
    for _ in range(60):
        damaged = bytearray(data)
        damaged[random.integers(8, len(data))] = random.integers(256)
        try:
            read_table(saved(bytes(damaged)))
        except DataError:
            n_refused += 1
    assert n_refused > 5


def test_links_among_partitions_neither_lose_rows_nor_repeat_them(tmp_path):
    table, elsewhere = tmp_path / "table", tmp_path / "elsewhere"
    frame = pd.DataFrame({"n": range(4), "shop": list("aabc")})
    frame.to_parquet(table, partition_cols=["shop"])
    (table / "shop=b").rename(elsewhere)
    (table / "shop=b").symlink_to(elsewhere)
    assert read_table(table).to_dict("list") == frame.to_dict("list")
    for end, problem in [(elsewhere, "one folder"), (table, "one folder"), ("gone", "nowhere")]:
        (table / "shop=d").symlink_to(end)
        with pytest.raises(DataError, match=problem):
            read_table(table)
        (table / "shop=d").unlink()
