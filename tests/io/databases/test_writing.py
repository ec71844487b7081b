import signal
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from postgres import needs_postgres

import secondguess as sg
from secondguess.cli.main import run
from secondguess.io.databases import writing
from secondguess.io.writing import write_batches, write_table


@pytest.fixture(scope="module")
def model():
    X = pd.DataFrame({"spent": np.arange(40.0)})
    return sg.LogisticClassifier().fit(
        X, pd.Series(np.where(X["spent"] > 17, "yes", "no"), name="stays")
    )


def test_predictions_go_into_the_database_that_is_read(shop, model, small_batches, tmp_path):
    sg.save(model, path := tmp_path / "model.sg")
    expected = sg.predict(model, sg.read_table(shop.address), keep="id")
    flags = ["--query", "customers", "--keep", "id", "-o", f"{shop.address}#scores"]
    for _ in range(2):
        assert run(["predict", str(path), shop.address, *flags]) == 0
        assert shop.run("SELECT * FROM scores") == list(expected.itertuples(index=False))


def test_what_is_written_is_read_back(db):
    frame = pd.DataFrame(
        {
            'a"); DROP TABLE b; -- %s :x': ['{"x", \\}', "NULL", None, "=1+1\n'é"],
            "whole": pd.array([2**62 + 1, None, 0, -1], "Int64"),
            "number": [0.1 + 0.2, np.nan, 1e300, 2],
            "truth": pd.array([True, False, None, True], "boolean"),
            "moment": pd.to_datetime(
                ["2024-03-01 10:00:00.5", None, *["2024-03-01 00:00:00.0"] * 2]
            ).as_unit("us"),
        }
    )
    frame["zoned"] = frame["moment"].dt.tz_localize("Europe/Berlin").dt.tz_convert("UTC")
    write_table(frame, table := f'{db.address}#My "table" 5%; :y')
    write_table(frame, table)
    assert db.tables() == ['My "table" 5%; :y']
    pd.testing.assert_frame_equal(sg.read_table(table), frame, check_dtype=False)


def test_a_columns_type_holds_the_cells_of_every_batch(db):
    parts = [{"a": [None], "b": [1], "c": [1]}, {"a": [7], "b": [2.5], "c": ["x"]}]
    write_batches(map(pd.DataFrame, parts), f"{db.address}#t")
    assert db.run("SELECT * FROM t") == [(None, 1, "1"), (7, 2.5, "x")]
    write_table(pd.DataFrame({"a": pd.Categorical([])}), f"{db.address}#t")
    assert db.run("SELECT * FROM t") == []


@needs_postgres
def test_kept_cells_are_exact_even_after_batches_of_nulls(server, model, small_batches, tmp_path):
    amount = "CASE WHEN i > 2 THEN 12345678901234567.89 END::numeric(19, 2) AS amount"
    query = f"SELECT i AS spent, {amount} FROM generate_series(1, 3) AS i"
    for output in (f"{server.address}#t", file := tmp_path / "t.parquet"):
        sg.predict(model, server.address, query=query, keep="amount", output=output)
    expected = [None, None, Decimal("12345678901234567.89")]
    assert [x for (x,) in server.run("SELECT amount FROM t")] == expected
    assert pd.read_parquet(file)["amount"].tolist() == expected


def test_only_our_own_table_is_replaced(shop, model):
    def predict(table):
        sg.predict(model, shop.address, query="customers", output=f"{shop.address}#{table}")

    shop.run("CREATE TABLE theirs AS SELECT 1 AS prediction", "CREATE VIEW seen AS SELECT 1 AS x")
    for table in ("theirs", "THEIRS", "seen", "customers"):
        with pytest.raises(sg.OptionError, match="did not write it"):
            predict(table)
    assert shop.run("SELECT * FROM theirs") == [(1,)]
    predict("a")
    predict("b")
    shop.run("ALTER TABLE a ADD COLUMN called text", "ALTER TABLE b RENAME TO june")
    for table in ("a", "june"):
        with pytest.raises(sg.OptionError, match="have changed since"):
            predict(table)


def test_views_and_indexes_outlive_a_new_run(db):
    write_table(pd.DataFrame({"x": [1]}), f"{db.address}#t")
    db.run("CREATE VIEW v AS SELECT * FROM t", "CREATE UNIQUE INDEX once ON t (x)")
    write_table(pd.DataFrame({"x": [2]}), f"{db.address}#t")
    with pytest.raises(sg.DataError, match=r"was not written: .*(?i:unique)"):
        write_table(pd.DataFrame({"x": [3, 3]}), f"{db.address}#t")
    assert db.run("SELECT * FROM v") == [(2,)]


def test_an_input_is_not_replaced_even_if_it_is_ours(shop, model):
    table = f"{shop.address}#scores"
    sg.predict(model, shop.address, keep="spent", output=table)
    shop.run("CREATE VIEW v AS SELECT * FROM scores")
    for X, query in [(table, None), (shop.address, "v"), (shop.address, "select * from Scores")]:
        with pytest.raises(sg.OptionError, match="is an input"):
            sg.predict(model, X, query=query, output=table)
    query = "select spent, 1 as scores from customers"
    sg.predict(model, shop.address, query=query, keep="spent", output=table)


def test_a_database_is_not_taken_for_a_file(shop, model):
    with pytest.raises(sg.OptionError, match="Name the table to write"):
        sg.predict(model, pd.DataFrame({"spent": [1]}), output=shop.address)
    with pytest.raises(sg.OptionError, match="is a database"):
        sg.train(f"{shop.address}#customers", "stays", output=shop.address)


def test_other_commands_write_tables_too(shop, model):
    source = f"{shop.address}#customers"
    sg.explain(model, source, keep="id", output=f"{shop.address}#effects")
    sg.cluster(source, shape=(2, 2), output=f"{shop.address}#clusters")
    for table in ("effects", "clusters"):
        assert shop.run(f"SELECT id FROM {table}") == [(i,) for i in range(40)]


def test_a_failure_leaves_no_new_file(lite):
    with pytest.raises(sg.DataError, match="duplicate column"):
        write_table(pd.DataFrame({"x": [1], "X": [2]}), f"{lite.address}#t")
    assert not Path(lite.address).exists()


@needs_postgres
def test_a_name_is_not_cut_short(server):
    with pytest.raises(sg.DataError, match="63 bytes"):
        write_table(pd.DataFrame({"é" * 32: [1]}), f"{server.address}#t")


# Enough rows go in first that SQLite has written some to the file itself.
KILLED = """
import os, signal, sys
import pyarrow as pa
from secondguess.io.databases import addresses, writing

def dying(*arguments, unspooled=writing._unspooled):
    yield next(unspooled(*arguments))
    os.kill(os.getpid(), signal.SIGKILL)

writing._unspooled = dying
part = pa.table({"other": ["x" * 1000] * 5000})
writing.write_to_database([part, part], addresses.find_database(sys.argv[1]))
"""


def test_a_killed_run_leaves_the_old_table(db):
    write_table(pd.DataFrame({"x": [1]}), table := f"{db.address}#t")
    assert subprocess.run([sys.executable, "-c", KILLED, table]).returncode == -signal.SIGKILL
    assert sg.read_table(table).to_dict("list") == {"x": [1]}
    assert db.tables() == ["t"]


@needs_postgres
@pytest.mark.parametrize("table", ["old", "new"])
def test_a_lost_connection_leaves_no_half_written_table(server, table, monkeypatch):
    write_table(pd.DataFrame({"x": [1]}), f"{server.address}#old")

    def cut_off(*arguments, unspooled=writing._unspooled):
        first, second = unspooled(*arguments)
        yield first
        writers = "pg_stat_activity WHERE query LIKE 'INSERT%'"
        assert server.run(f"SELECT pg_terminate_backend(pid, 5000) FROM {writers}") == [(True,)]
        yield second

    monkeypatch.setattr(writing, "_unspooled", cut_off)
    with pytest.raises(sg.DataError, match="was not written"):
        write_batches([pd.DataFrame({"x": [2]})] * 2, f"{server.address}#{table}")
    assert server.tables() == ["old"]
    assert server.run("SELECT * FROM old") == [(1,)]
