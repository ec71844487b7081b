from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from secondguess import DataError
from secondguess.table.join_keys import key_text, spell_keys


def spelled(cells, dtype=None):
    return spell_keys(pd.Series(cells, dtype=dtype, name="id")).to_pylist()


@pytest.mark.parametrize(
    ("cells", "dtype"),
    [
        ([7, None], "Int64"),
        ([7, None], "int64[pyarrow]"),
        ([7.0, np.nan], "float32"),
        ([7.0, None], "Float64"),
        (["7", ""], None),
        ([" 7.00", " "], object),
        ([7, None], "category"),
        ([Decimal("7.0"), None], object),
    ],
)
def test_a_number_is_one_key_in_any_type(cells, dtype):
    assert spelled(cells, dtype) == ["7", None]


def test_different_keys_stay_apart():
    cells = [
        "007",
        "7",
        "70",
        "7.5",
        "7.50",
        "1E1",
        "a",
        "A",
        "9007199254740993",
        "9007199254740992",
    ]
    assert spelled(cells) == cells
    assert spelled([2**53 + 1, 1e15, 0.1], object) == ["9007199254740993", "1" + "0" * 15, "0.1"]


def test_a_typed_decimal_has_no_zeros_of_its_own():
    assert spelled([Decimal("4.10"), 4.10, Decimal("40")], object) == ["4.1", "4.1", "40"]


def test_a_day_is_one_key_in_any_type():
    in_paris = pd.Timestamp("2024-03-01 01:00", tz="Europe/Paris")
    cells = [date(2024, 3, 1), in_paris, "2024-03-01T00:00:00.000Z", "2024-03-01"]
    assert set(spelled(cells, object)) == {"2024-03-01"}
    assert spelled(pd.to_datetime(["2024-03-01 10:00:00.5"])) == ["2024-03-01 10:00:00.5"]


def test_a_key_that_has_lost_digits_is_refused():
    with pytest.raises(DataError, match="lost its last digits"):
        spelled([1.2345678901234567e18])


def test_a_key_of_several_columns_is_spelled_as_a_tuple():
    assert key_text(pd.DataFrame({"a": [1.0], "b": ["x"]}), 0) == "('1', 'x')"
