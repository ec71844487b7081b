"""An ARFF file's rows."""

import numpy as np
import pandas as pd

from secondguess.arrays import Floats
from secondguess.errors import DataError
from secondguess.table.readers.arff.tokens import lines_of, unquote


def read_arff(text: str, name: str) -> tuple[pd.DataFrame, Floats | None]:
    lines = lines_of(text.replace("\r\n", "\n").replace("\r", "\n"))
    attributes: dict[str, list[str] | None] = {}
    for _, tokens, _ in lines:
        if tokens[0].lower() == "@data":
            break
        if tokens[0].lower() == "@attribute":
            values = [unquote(token) for token in tokens[3:-1]]
            attributes[unquote(tokens[1])] = values if tokens[2] == "{" else None
    rows = []
    for line, tokens, _ in lines:
        if len(tokens) != len(attributes):
            raise DataError(f"{name}, line {line}: expected {len(attributes)} values.")
        rows.append(tokens)
    columns = {}
    for (column, labels), cells in zip(attributes.items(), zip(*rows, strict=True), strict=True):
        meanings = {cell: None if cell == "?" else unquote(cell) for cell in set(cells)}
        words = [meanings[cell] for cell in cells]
        columns[column] = (
            np.array(words, float) if labels is None else pd.Categorical(words, labels)
        )
    return pd.DataFrame(columns), None
