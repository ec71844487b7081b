"""Reading a few rows cell by cell gives what reading their columns does."""

import random
import warnings
from datetime import date
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from secondguess.runtime.errors import DataError
from secondguess.table.encoding import encode, encode_like, encode_plain, few_rows

MOMENT = pd.Timestamp("2024-03-01 10:00")
SCHEMA = encode(
    pd.DataFrame(
        {
            "size": [1.5, 2.0],
            "colour": ["red", "Blue"],
            "member": [True, False],
            "code": pd.Categorical([1, 2**53]),
            "digits": ["1", "007"],
            "opened": [MOMENT, MOMENT],
            "zoned": ["2024-03-01T10:00+01:00", "2024-03-02T10:00+01:00"],
        }
    )
).schema
MISSING = [None, np.nan, pd.NA, np.float32("nan")]
CELLS = {
    "words": ["red", "Blue", " blue", "new", "newer", "", "?", "1", "1.0", "007", "true"],
    "numbers": [0, 1, 1.0, -2.5, np.int8(1), np.float32(0.1), np.uint64(7), 1e300],
    "large": [1, 2**53, 2**53 + 1],
    "truths": [True, False, np.True_],
    "odd": [np.inf, Decimal("1"), MOMENT, date(2024, 3, 1), pd.Timedelta(1, "s"), pd.NaT, "red", 1],
    "times": [MOMENT, "2024-03-01T10:00+01:00", "2024-03-01T10:00"],
}
FORMS = {
    "dicts": lambda rows: rows,
    "frame": pd.DataFrame,
    "objects": lambda rows: pd.DataFrame(rows, dtype=object),
    "nullable": lambda rows: pd.DataFrame(rows).convert_dtypes(),
    # pandas 2 cannot always give Arrow a float32 NaN.
    "arrow": lambda rows: pd.DataFrame(
        [{name: None if x is MISSING[-1] else x for name, x in row.items()} for row in rows]
    ).convert_dtypes(dtype_backend="pyarrow"),
    "categories": lambda rows: pd.DataFrame(rows).astype("category"),
}


def outcome(X, used):
    """The cells, with unseen values spelled out, and the warnings; or else the error."""
    with warnings.catch_warnings(record=True) as told:
        warnings.simplefilter("always")
        try:
            table = encode_like(X, SCHEMA, used=used)
        except DataError as error:
            return str(error)
    labels = [
        [table.schema[at].spell(cell) for cell in table.cells[:, at]]
        for at in np.flatnonzero(SCHEMA.is_nominal)
    ]
    return repr(table.conform(SCHEMA).cells.tolist()), labels, [str(x.message) for x in told]


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("form", FORMS)
def test_a_few_rows_are_encoded_as_their_columns_would_be(form):
    draw = random.Random(form)
    for _ in range(150):
        used = sorted(draw.sample(range(len(SCHEMA)), draw.choice([1, 2])))
        pools = {SCHEMA[at].name: 2 * draw.choice(list(CELLS.values())) + MISSING for at in used}
        pools |= draw.choice([{}, {"spare": CELLS["words"]}, {"spare": CELLS["numbers"]}])
        rows = [
            {name: draw.choice(pool) for name, pool in pools.items()}
            for _ in range(draw.choice([1, 1, 3]))
        ]
        X = FORMS[form](rows)
        assert few_rows(X)
        assert outcome(few_rows(X), used) == outcome(X, used), rows


def test_usual_cells_need_no_array():
    size, colour, member = SCHEMA.columns[:3]
    assert encode_plain(size, [3, np.float64(0.5)]) == (size, [3, 0.5])
    assert encode_plain(member, [True, np.False_]) == (member, [1, 0])
    widened, codes = encode_plain(colour, ["red", "pink", "BLUE"])
    assert (widened.values, codes) == (("Blue", "red", "pink"), [1, 2, 0])
