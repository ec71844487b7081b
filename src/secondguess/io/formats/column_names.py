"""The names of a table's columns: from its header, or else from the training file's."""

from collections import Counter

import pyarrow as pa

from secondguess.io.cells.text_column import shown
from secondguess.io.formats.layout import TextGrid
from secondguess.io.formulas import unescape
from secondguess.io.signature import Signature
from secondguess.runtime.errors import DataError, counted
from secondguess.table.schema import LabelIndex, normalize


def column_names(grid: TextGrid, used: list[int], like: Signature | None, file: str) -> list[str]:
    if grid.header is None and like:
        return _names_by_position(len(used), like, file)
    names = [normalize(grid.header[j]) if grid.header else "" for j in used]
    names = unescape(pa.array(names, pa.string())).to_pylist()
    names = [name or f"column{position + 1}" for position, name in enumerate(names)]
    if like:
        names = _rename_unused_duplicates(names, like)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(
            f"{file}: more than one column is named {shown(repeated[0])}. Give each its own name "
            "in a single header row, or give --no-header if the first row is data."
        )
    return names


def _rename_unused_duplicates(names: list[str], like: Signature) -> list[str]:
    """Columns that the model does not take may share a name, as those of a join do."""
    needed = LabelIndex([*like.schema.names, *([like.target.name] if like.target else [])])
    counts = Counter(names)
    return [
        f"{name} (column{position})" if counts[name] > 1 and needed.find(name) < 0 else name
        for position, name in enumerate(names, 1)
    ]


def _names_by_position(width: int, like: Signature, file: str) -> list[str]:
    target = [like.target.name] if like.target else []
    trained = list(like.conventions.names) or like.schema.names + target
    for names in (trained, [name for name in trained if name not in target], like.schema.names):
        if len(names) == width:
            return names
    raise DataError(
        f"{file} has {counted(width, 'column')} and no header, but the training file had "
        f"{len(trained)}. Give the same columns in the same order, with or without the target."
    )
