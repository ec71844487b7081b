import io
import sqlite3
from datetime import timedelta
from pathlib import Path

import pandas as pd
import pytest
from postgres import needs_postgres

import secondguess as sg
from secondguess.io.batches import read_batches
from secondguess.io.settings import ReadSettings
from secondguess.workflows.train import training_rows


def cells(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("list")


def test_a_table_by_every_way_to_name_it(shop, tmp_path):
    sql = "-- All of them; at once.\nWITH x AS (SELECT * FROM customers) SELECT * FROM x; -- Done."
    (file := tmp_path / "all.sql").write_text(sql, "utf-8-sig")
    expected = shop.run("SELECT * FROM customers")
    found = [sg.read_table(shop.address)]
    for query in ("customers", "CUSTOMERS", sql, file, str(file)):
        found += [
            sg.read_table(shop.address, query=query),
            sg.read_table(f"{shop.address}#{query}"),
        ]
    for frame in found:
        assert list(frame.itertuples(index=False)) == expected


def test_several_tables_are_listed_and_a_slip_is_mended(shop):
    shop.run("CREATE VIEW few AS SELECT id FROM customers WHERE id < 2")
    assert cells(sg.read_table(shop.address, query="few")) == {"id": [0, 1]}
    for query, message in [
        (None, "has the tables 'customers', 'few'"),
        ("customer", "Did you mean 'customers'"),
        ("select nothing_such from few", "cannot be read: .*nothing_such"),
        ("select * from few where id < 0", "gave no rows"),
        ("select id, id from few", "more than one column is named 'id'"),
        ("absent.sql", "absent.sql cannot be read"),
    ]:
        with pytest.raises(sg.DataError, match=message):
            sg.read_table(shop.address, query=query)
    with pytest.raises(sg.OptionError, match="names its table already"):
        sg.read_table(f"{shop.address}#few", query="few")


def test_a_query_is_never_silently_ignored():
    for source in (io.StringIO("a,b\n1,2\n"), pd.DataFrame({"a": [1], "b": [2]})):
        with pytest.raises(sg.OptionError, match="database"):
            sg.inspect(source, query="select * from t where a > 1")


def test_names_and_text_stay_what_they_are(db):
    name = 'a"; DROP TABLE b; -- 100% :x.y'
    quoted = '"' + name.replace('"', '""') + '"'
    db.run("CREATE TABLE b (x int)", f"CREATE TABLE {quoted} AS SELECT 1 AS {quoted}")
    assert cells(sg.read_table(db.address, query=name)) == {name: [1]}
    assert cells(sg.read_table(db.address, query="select 'a;%s :b' as x")) == {"x": ["a;%s :b"]}
    assert "b" in db.tables()


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM customers",
        "drop table customers",
        "select 1; commit; delete from customers",
        "with x as (select 1) delete from customers",
        "with x as (delete from customers returning *) select * from x",
        "select * into other from customers",
        "vacuum into 'copy.db'",
        "attach 'copy.db' as other",
        "pragma user_version = 7",
    ],
)
def test_reading_never_writes(shop, query, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = {file: file.read_bytes() for file in tmp_path.iterdir()}
    with pytest.raises((sg.DataError, sg.OptionError)):
        sg.read_table(shop.address, query=query)
    assert {file: file.read_bytes() for file in tmp_path.iterdir()} == before
    assert shop.tables() == ["customers"]
    assert shop.run("SELECT count(*) FROM customers") == [(40,)]


@needs_postgres
def test_nor_does_a_function_write(server):
    server.run("CREATE SEQUENCE counter")  # No rollback would undo this.
    with pytest.raises(sg.DataError, match="read-only"):
        sg.read_table(server.address, query="select nextval('counter')")
    assert server.run("SELECT nextval('counter')") == [(1,)]


@pytest.mark.parametrize("source", ["shop.db", "shop.db#t", "sqlite:///shop.db", Path("a.sqlite")])
def test_a_missing_file_is_not_created(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sg.DataError, match="does not exist"):
        sg.read_table(source)
    assert not list(tmp_path.iterdir())


def test_an_sqlite_file_is_known_by_its_content_and_gains_no_neighbours(lite, tmp_path):
    lite.run("PRAGMA journal_mode = WAL", "CREATE TABLE t AS SELECT 1 AS x")
    path = Path(lite.address).rename(tmp_path / "data")
    for source in (path, f"sqlite:///{path}", f"sqlite:///file:{path}?mode=ro&uri=true#t"):
        assert cells(sg.read_table(source)) == {"x": [1]}
    assert list(tmp_path.iterdir()) == [path]
    writer = sqlite3.connect(path, isolation_level=None)
    writer.execute("INSERT INTO t VALUES (2)")
    assert cells(sg.read_table(path)) == {"x": [1, 2]}
    writer.close()
    (text := tmp_path / "text#1.db").write_text("x\n3\n")
    assert cells(sg.read_table(text)) == {"x": [3]}


@pytest.mark.parametrize(
    ("declared", "stored", "expected"),
    [
        ("boolean", "1, 0, NULL", [True, False, None]),
        ("integer", "9007199254740993, NULL, 1", [9007199254740993, None, 1]),
        ("integer", "NULL, NULL, 3", [None, None, 3]),
        ("numeric", "1, 2, 2.5", [1, 2, 2.5]),
        ("real", "1.5, 2, '', 'N/A', 4", [1.5, 2, None, None, 4]),
        ("", "1.234, '2,5'", [1.234, 2.5]),
        ("", "1, 2, 'A', 'B', 'C', 'D'", ["1", "2", "A", "B", "C", "D"]),
        ("text", "'7', '8'", ["7", "8"]),
        ("date", "NULL, NULL, '2024-03-01'", [None, None, pd.Timestamp("2024-03-01")]),
        ("text", "'2024-03-01 10:00:00+02:00'", [pd.Timestamp("2024-03-01 08:00Z")]),
        ("json", """'{"b":1,"a":[2]}'""", ['{"a": [2], "b": 1}']),
    ],
)
def test_sqlites_cells(lite, small_batches, declared, stored, expected):
    listed = (f"(1, {cell})" for cell in stored.split(", "))
    lite.run(f"CREATE TABLE t (n int, x {declared})", f"INSERT INTO t VALUES {', '.join(listed)}")
    found = cells(sg.read_table(lite.address))["x"]
    assert found == expected
    assert isinstance(found[0], bool) == (declared == "boolean")


def test_a_table_imported_as_text_is_read_as_its_file_was(lite):
    lite.run("CREATE TABLE t (a TEXT, b TEXT)", "INSERT INTO t VALUES ('1.5', '007'), ('2', '8')")
    assert cells(sg.read_table(lite.address)) == {"a": [1.5, 2], "b": ["007", "8"]}


@needs_postgres
def test_postgresqls_cells(server, small_batches):
    uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
    expected = {
        "1.10::numeric(10, 2)": 1.1,
        "1 / 3.0": 1 / 3,
        "1e3::numeric": 1000,
        "'NaN'::numeric": None,
        "123456789012345678901234::numeric": "123456789012345678901234",
        "9007199254740993": 9007199254740993,
        "0.1::real": 0.1,
        "true": True,
        "date '2024-03-01'": pd.Timestamp("2024-03-01"),
        "timestamp '2024-03-01 10:00:00.5'": pd.Timestamp("2024-03-01 10:00:00.5"),
        "timestamptz '2024-03-01 10:00+02'": pd.Timestamp("2024-03-01 08:00Z"),
        "timestamp 'infinity'": pd.Timestamp("9999-12-31 23:59:59.999999"),
        "interval '36 hours'": timedelta(hours=36),
        f"uuid '{uuid}'": uuid,
        """jsonb '{"bb":1,"c":[2]}'""": '{"bb": 1, "c": [2]}',
        "array['a', 'b']": '["a", "b"]',
    }
    columns = (f"CASE WHEN i = 2 THEN {x} END AS c{j}" for j, x in enumerate(expected))
    query = f"SELECT {', '.join(columns)} FROM generate_series(1, 3) AS i"
    found = sg.read_table(server.address, query=query)
    assert list(cells(found).values()) == [[None, x, None] for x in expected.values()]
    assert str(found["c10"].dt.tz) == "UTC", "The server's own zone is another."


@needs_postgres
def test_a_table_in_another_schema(server):
    server.run("CREATE SCHEMA sales", "CREATE MATERIALIZED VIEW sales.may AS SELECT 1 AS x")
    assert cells(sg.read_table(f"{server.address}#sales.may")) == {"x": [1]}


@needs_postgres
def test_the_server_sends_rows_only_as_they_are_wanted(server, small_batches):
    query = "SELECT 1 / (500 - i) AS x FROM generate_series(1, 500) AS i"
    batches = read_batches(server.address, ReadSettings(query=query))
    assert len(next(batches).frame) == 2
    with pytest.raises(sg.DataError, match="division by zero"):
        list(batches)


def test_counting_in_batches_gives_the_model_of_the_whole(shop, small_batches, monkeypatch):
    frame = sg.read_table(shop.address)
    X = frame[["spent"]]
    expected = sg.NaiveBayesClassifier().fit(X, frame["stays"]).predict_proba(X)
    model = sg.NaiveBayesClassifier().fit_file(shop.address, "stays", drop="id", query="customers")
    assert model.predict_proba(X) == pytest.approx(expected)

    monkeypatch.setattr(training_rows, "_CELLS_TO_COUNT", 12)
    monkeypatch.setattr(training_rows.Input, "read", None)
    trained = sg.train(shop.address, "stays", model="nb", drop="id", query="customers")
    assert trained.model.predict_proba(X) == pytest.approx(expected)


def test_a_second_table_has_its_own_rows(shop, tmp_path):
    shop.run("CREATE VIEW few AS SELECT * FROM customers WHERE id < 12")
    frame = sg.read_table(shop.address, query="customers")
    frame[:12].to_csv(file := tmp_path / "few.csv", index=False)

    def scores(X, test, **options):
        return sg.compare(["nb"], X, "stays", test=test, **options).to_frame()["log_loss"].tolist()

    for test in (f"{shop.address}#few", file):
        assert scores(shop.address, test, query="customers") == scores(frame, frame[:12])
    with pytest.raises(sg.OptionError, match="same rows twice"):
        scores(shop.address, shop.address, query="customers")


def test_several_tables_are_compared_under_their_names(shop):
    shop.run("CREATE VIEW most AS SELECT * FROM customers WHERE id > 5")
    tables = [f"{shop.address}#{name}" for name in ("customers", "most")]
    found = sg.compare(["nb", "c45"], tables, "stays", drop="id", cv=2).to_frame()
    assert {"customers", "most"} <= set(found.reset_index().to_numpy().ravel())


def test_labels_and_a_reference_are_not_read_by_the_main_query(shop):
    shop.run("CREATE VIEW outcomes AS SELECT id, stays FROM customers")
    frame = sg.read_table(shop.address, query="customers")
    model = sg.NaiveBayesClassifier().fit(frame[["spent"]], frame["stays"])
    new = {"query": "select id, spent from customers where id < 30", "on": "id"}
    new["labels"] = f"{shop.address}#outcomes"
    assert sg.evaluate(model, shop.address, **new).scores == sg.evaluate(model, frame[:30]).scores
    watched = sg.monitor(model, shop.address, reference=f"{shop.address}#customers", **new)
    assert str(watched) == str(sg.monitor(model, frame[:30], reference=frame))
