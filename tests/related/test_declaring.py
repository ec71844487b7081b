import pytest

import secondguess as sg
from secondguess.related.declaring import declared_links, main_time, walk


def summary(related):
    return {
        route: (str(x.table), x._pairs, x.time, x.reading)
        for route, x in walk(declared_links(related))
    }


def test_links_as_text():
    assert summary(
        [
            "data/payments.csv.gz, on=customer:payer + day, time=paid at, missing=- + n/a",
            "shop=shop.db, from=payments, on=shop, time=none, query=select a, b from c where d=1",
        ]
    ) == {
        ("payments",): (
            "data/payments.csv.gz",
            [("customer", "payer"), ("day", "day")],
            "paid at",
            {"missing": ["-", "n/a"]},
        ),
        ("payments", "shop"): (
            "shop.db",
            [("shop", "shop")],
            False,
            {"query": "select a, b from c where d=1"},
        ),
    }


def test_a_file_of_links_finds_its_tables_beside_it(tmp_path):
    (tmp_path / "items.csv").touch()
    (file := tmp_path / "links.toml").write_text(
        'time = "as of"\n[related.orders]\ntable = "shop.db#orders"\non = "customer"\ntime = "at"\n'
        '[related.orders.related.items]\non = { id = "order" }\n'
    )
    assert summary(file) == {
        ("orders",): (str(tmp_path / "shop.db#orders"), [("customer", "customer")], "at", {}),
        ("orders", "items"): (str(tmp_path / "items.csv"), [("id", "order")], None, {}),
    }
    assert (main_time(None, str(file)), main_time("other", file)) == ("as of", "other")


@pytest.mark.parametrize(
    ("related", "message"),
    [
        ("a.csv, key=id", "no option 'key'"),
        ("a.csv, on=id, tme=at", "no option 'tme'.*'time'"),
        (["a.csv, on=id", "a.parquet, on=id"], "a name of its own"),
        ("a.csv, from=b", "no earlier one"),
        ("postgresql://ann:secret@db/shop#a, on=id", "needs a name"),
        (sg.Related("a.csv", on="id"), "takes names and tables"),
        ("absent.toml", "cannot be opened"),
    ],
)
def test_a_mistake_is_named(related, message):
    with pytest.raises((sg.OptionError, sg.DataError), match=message) as raised:
        declared_links(related)
    assert "secret" not in str(raised.value)


def test_no_part_of_a_password_is_taken_for_an_option():
    address = "postgresql://ann:top,secret=1@/shop#orders"
    assert declared_links(f"orders={address}, on=id")["orders"].table == address
