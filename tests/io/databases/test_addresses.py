import re
import sys
import traceback
from pathlib import Path
from urllib.parse import quote
from zipfile import ZipFile

import postgres
import pytest
from postgres import PASSWORD, needs_postgres

import secondguess as sg
from secondguess.cli.main import run
from secondguess.io.databases.addresses import find_database, shown_name
from secondguess.runtime.errors import without_passwords

ODD = [
    "Zq7",
    "Zq7@Wx9",
    "Zq7/Wx9",
    "Zq7#Wx9",
    "Zq7:Wx9",
    "Zq7 Wx9",
    "Zq7?Wx9=1",
    "Zq7&Wx9",
    "12#Wx9",
]
LEAK = re.compile("Zq7|Wx9|Tr0ub|dor/x|dor%2F")


@pytest.mark.parametrize("password", ODD)
def test_a_password_may_be_written_as_it_is(password):
    make_url = pytest.importorskip("sqlalchemy").make_url
    for spelled in (password, quote(password, safe="")):
        found = find_database(f"postgres://ann:{spelled}@db:5433/shop?user=a@b#sales.may")
        url = make_url(found.url)
        assert (url.password, url.host, url.port, url.database) == (password, "db", 5433, "shop")
        assert (url.drivername, found.table) == ("postgresql", "sales.may")
        assert found.name == "postgres://ann:***@db:5433/shop?user=a@b#sales.may"
        assert not LEAK.search(repr(found))
    for place in ("ann@db:5433/shop", "db:5433/shop", "db:5433"):
        url = make_url(find_database(f"postgresql://{place}?password=Zq7@Wx9").url)
        assert (url.host, url.query) == ("db", {"password": "Zq7@Wx9"})


@pytest.mark.parametrize("password", [*ODD, "Zq7/a#Wx9", "Zq7/a?Wx9=1"])
def test_no_name_shows_a_password(password):
    for address in (
        f"postgresql://ann:{password}@db/shop",
        f"postgresql://db:5432/shop?sslmode=require&password={password}",
        f"mssql+pyodbc:///?odbc_connect=UID=ann;PWD={password}",
    ):
        assert not LEAK.search(shown_name(address))


def test_other_text_is_left_alone():
    for text in ("tcp://10.0.0.5:8786", "ann@example.org: 3", "a://b:***@c and a://d:***@e"):
        assert without_passwords(text) == text
    assert find_database("https://example.org/a.csv") is None


@needs_postgres
@pytest.mark.parametrize("password", ODD)
def test_no_traceback_shows_a_password(password):
    place = f":5432/postgres?host={postgres.socket_folder()}"
    for address in (
        f"postgresql://ann:{password}@{place}",
        f"postgresql://ann@{place}&password={password}",
        f"postgresql://ann@{place}&password={password}=1",
        f"nosuch://ann:{password}@{place}",
    ):
        with pytest.raises((sg.DataError, sg.OptionError)) as raised:
            sg.read_table(address)
        assert not LEAK.search("".join(traceback.format_exception(raised.value)))


@needs_postgres
@pytest.mark.parametrize("in_options", [False, True])
def test_nothing_that_commands_leave_holds_a_password(
    server, in_options, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    server.run("CREATE TABLE t AS SELECT i % 7 AS x, i % 7 > 3 AS y FROM generate_series(1, 60) i")
    place = f":5432/postgres?host={postgres.socket_folder()}"
    address = f"postgresql://ann:{PASSWORD}@{place}"
    if in_options:
        address = f"postgresql://ann@{place}&password={quote(PASSWORD)}"
    words = {"TABLE": f"{address}#t", "OUT": f"{address}#out"}
    for status, command in [
        (0, "train TABLE --model nb --format json"),
        (0, "compare TABLE --models nb --folds 2 --store runs.db"),
        (0, "evaluate model.sg TABLE --report page.html"),
        (0, "predict model.sg TABLE -o OUT"),
        (0, "monitor model.sg TABLE --reference TABLE --to-label 5 -o OUT --format json"),
        (2, "predict TABLE model.sg"),
        (2, "predict model.sg TABLE -o TABLE"),
        (2, "train TABLE --target z"),
        (2, "train TABLE -o OUT"),
        (2, "train TABLE TABLE"),
        (2, "inspect TABLE --report OUT"),
    ]:
        assert run([words.get(word, word) for word in command.split()]) == status, command
        assert not LEAK.search("".join(capsys.readouterr())), command
    with ZipFile("model.sg") as archive:
        contents = [*map(archive.read, archive.namelist()), *map(Path.read_bytes, Path().iterdir())]
    assert b"postgresql://ann" in Path("page.html").read_bytes()
    assert not any(b"Tr0ub" in content for content in contents)


def test_a_missing_driver_names_its_package(monkeypatch, tmp_path):
    pytest.importorskip("sqlalchemy")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(sg.OptionError, match=r"pip install 'psycopg\[binary\]'"):
        sg.read_table(f"postgresql+psycopg:///shop?host={tmp_path}")
