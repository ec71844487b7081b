"""Reading a numeric target that is written as text, such as $1,200."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from secondguess.io.settings import ReadSettings
from secondguess.runtime.errors import DataError, listing
from secondguess.table.columns import factorize
from secondguess.table.examples import target_array

_AMOUNT = re.compile(r"\W{0,4}(0|[1-9][\d,.' ]*|0[.,]\d+)\W{0,4}")
# A few cells such as "TBD" do not make classes of a column of amounts.
_SHARE_OF_AMOUNTS = 0.9


def are_amounts(labels: Sequence[Any]) -> bool:
    """Whether these are numbers written as text. Codes such as 007 are not."""
    found = sum(bool(_AMOUNT.fullmatch(str(label).strip())) for label in labels)
    return any(isinstance(x, str) for x in labels) and found >= _SHARE_OF_AMOUNTS * len(labels)


def have_currency(labels: Sequence[Any]) -> bool:
    return any(unicodedata.category(sign) == "Sc" for sign in set("".join(map(str, labels))))


def as_numbers(values: Any) -> Any:
    """With any text read as a file's cells would be. Other values stay as they are."""
    name, raw = target_array(values, "target")
    texts = [x for x in factorize(raw)[1] if isinstance(x, str)] if raw.dtype.kind in "OUS" else []
    if not texts:
        return values
    # Slow to import.
    from secondguess.io.cells.converter import ColumnConverter
    from secondguess.io.column_specs import ColumnSpec
    from secondguess.io.typed_frames import conform

    frame = pd.DataFrame({name: np.asarray(raw, dtype=object)})
    expected = [ColumnSpec(name, "numeric", "as regression requires")]
    converter = ColumnConverter(ReadSettings(), None, None, is_file=False)
    try:
        return conform(frame, expected, converter, lambda row: f"Row {row + 1}")[name]
    except DataError:
        if len(texts) == 1 or any(are_amounts([text]) for text in texts):
            raise
    raise DataError(
        f"{name!r} must hold numbers here, but it has {listing(texts, limit=4)}. If those are "
        "classes, choose a classifier, and leave out any --loss."
    )
