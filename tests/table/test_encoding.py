from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from secondguess import DataError
from secondguess.table.encoding import encode, encode_like
from secondguess.table.examples import label_table
from secondguess.table.schema import Column, find_columns

NAN = np.nan
COLUMNS = {
    "size": [1.5, None, 3.0],
    "count": [2, 7, None],
    "word": ["pear", None, "apple"],
    "flag": [True, None, False],
    "day": [date(1970, 1, 2), date(1970, 1, 1), None],
}
CELLS = [[1.5, 2, 1, 1, 86400], [NAN, 7, NAN, NAN, 0], [3, NAN, 0, 0, NAN]]
ROWS = [list(row) for row in zip(*COLUMNS.values(), strict=True)]
HOLDERS = {
    "pandas": lambda: pd.DataFrame(COLUMNS),
    "nullable pandas": lambda: pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas objects": lambda: pd.DataFrame(COLUMNS, dtype=object),
    "pandas on Arrow": lambda: pa.table(COLUMNS).to_pandas(types_mapper=pd.ArrowDtype),
    "Polars": lambda: pl.DataFrame(COLUMNS),
    "Arrow": lambda: pa.table(COLUMNS),
    "records": lambda: [dict(zip(COLUMNS, row, strict=True)) for row in ROWS],
    "lists": lambda: ROWS,
    "NumPy objects": lambda: np.array(ROWS, dtype=object),
}


@pytest.mark.parametrize("holder", HOLDERS)
def test_every_holder_gives_the_same_table(holder):
    table = encode(HOLDERS[holder]())
    np.testing.assert_array_equal(table.cells, CELLS)
    assert [column.kind for column in table.schema] == ["numeric"] * 2 + ["nominal"] * 2 + ["date"]
    assert [column.values for column in table.schema][2:4] == [("apple", "pear"), (False, True)]
    assert table.schema.named == (holder not in ("lists", "NumPy objects"))
    schema = encode(pd.DataFrame(COLUMNS)).schema
    np.testing.assert_array_equal(encode_like(HOLDERS[holder](), schema).cells, CELLS)


def test_declared_values_keep_their_order():
    values = ["low", "mid", "high"]
    for X in [
        pd.DataFrame({"c": pd.Categorical(["high", None], values)}),
        pl.DataFrame({"c": pl.Series(["high", None], dtype=pl.Enum(values))}),
    ]:
        table = encode(X)
        assert table.schema[0] == Column("c", "nominal", tuple(values))
        np.testing.assert_array_equal(table.cells, [[2], [NAN]])


def test_other_cells():
    noon = datetime(1970, 1, 1, 12)
    X = pd.DataFrame(
        {
            "code": ["007", "7"],
            "price": [Decimal("1.25"), "?"],
            "zoned": pd.to_datetime([noon, None]).tz_localize("Etc/GMT-2"),
            "wait": pd.to_timedelta(["1min", None]),
            "precise": [1 + 2**-52, 1],
        }
    )
    expected = [[0, 1.25, 36000, 60, 1 + 2**-52], [1, NAN, NAN, NAN, 1]]
    np.testing.assert_array_equal(encode(X).cells, expected)
    np.testing.assert_array_equal(
        encode(np.array([[1.5, "b"], [2, "a"]])).cells, [[1.5, 1], [2, 0]]
    )
    np.testing.assert_array_equal(encode(sparse.eye_array(2)).cells, np.eye(2))


def test_new_rows_match_by_name_and_label():
    schema = encode(pd.DataFrame({"Word": ["hid", "hId", "1", "Oak"], "n": [1, 2, 3, 4]})).schema
    X = pd.DataFrame(
        {"extra": 0, "N": ["1", "NA", 3, 4, 5], "word": ["hId", 1.0, " OAK", "HID", "elm"]}
    )
    table = encode_like(X, schema)
    assert table.schema[0].values == ("1", "Oak", "hId", "hid", "HID", "elm")
    np.testing.assert_array_equal(
        table.conform(schema).cells.T, [[2, 0, 1, NAN, NAN], [1, NAN, 3, 4, 5]]
    )


def test_names_that_differ_by_case_alone_do_not_stand_in_for_each_other():
    assert find_columns(["a", "A"], ["A", "a"]) == [1, 0]
    with pytest.raises(DataError, match="no column 'A'"):
        find_columns(["a", "A"], ["a"])


def test_a_table_turns_back_into_its_frame():
    X = pd.DataFrame(
        {
            "n": [1.5, NAN],
            "word": ["a", None],
            "grade": pd.Categorical(["x", None], ["y", "x"]),
            "day": np.array(["2024-01-31T01:02:03.000004", "NaT"], "datetime64[us]"),
        }
    )
    pd.testing.assert_frame_equal(encode(X).to_frame(), X)


def test_some_rows_narrow_to_their_own_values():
    X = pd.DataFrame({"seen": list("abc"), "declared": pd.Categorical(list("abc"))})
    narrowed, alone = encode(X).take(slice(1, None)).narrowed(), encode(X[1:])
    assert narrowed.schema == alone.schema and (narrowed.cells == alone.cells).all()


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ([[1, 2], [3]], "rows differ in length"),
        ([1, 2], "Reshape your data"),
        (np.empty((0, 2)), "no rows"),
        (pd.DataFrame({"a": [1, np.inf]}), "Column 'a' holds an infinite"),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "More than one column is named 'a'"),
    ],
)
def test_bad_tables(X, message):
    with pytest.raises(DataError, match=message):
        encode(X)


def test_bad_new_rows():
    schema = encode(pd.DataFrame({"size": [1]})).schema
    with pytest.raises(DataError, match=r"no column 'size'. Did you mean 'sise'"):
        encode_like(pd.DataFrame({"sise": [1]}), schema)
    with pytest.raises(DataError, match="'size' held numbers in training, but here it holds 'big'"):
        encode_like([["big"]], schema)


def test_rows_without_a_class_are_left_out_and_counted(caplog):
    examples = label_table(encode([[1], [2], [3]]), pl.Series("kind", ["b", None, "a"]), [1, 2, 3])
    assert examples.y.tolist() == [1, 0] and examples.weights.tolist() == [1, 3]
    assert "Left out 1 row with no value for 'kind'" in caplog.text


@pytest.mark.parametrize(
    ("y", "weights", "message"),
    [
        ([0.5, 1.5], None, "looks continuous"),
        ([0], None, "X has 2 rows, but y has 1"),
        ([0, 1], [1, -1], "not negative"),
        ([0, 1], [0, 0], "Every row's weight is zero"),
    ],
)
def test_bad_classes_and_weights(y, weights, message):
    with pytest.raises(DataError, match=message):
        label_table(encode([[1], [2]]), y, weights)


def test_a_lazy_frame_is_told_to_collect():
    with pytest.raises(DataError, match=r"\.collect\(\)"):
        encode(pl.LazyFrame({"a": [1, 2]}))


TRUTHS = [[False, True], [0, 1], [0.0, 1.0], ["0", "1"], ["FALSE", "TRUE"], ["False", "True"]]


@pytest.mark.parametrize("trained", [*TRUTHS, pd.Categorical([0, 1])], ids=str)
def test_one_and_zero_are_true_and_false(trained):
    schema = encode(pd.DataFrame({"flag": trained})).schema
    for given in TRUTHS:
        assert encode_like(pd.DataFrame({"flag": given}), schema).cells.tolist() == [[0], [1]]


def test_true_is_no_code_among_others():
    assert Column("grade", "nominal", ("0", "1", "2")).codes_of(["true"]).tolist() == [-1]
