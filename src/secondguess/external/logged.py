"""The predictions in a server's log, which stand in for a model file that is not at hand."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from secondguess.external.given import Given, named_frame
from secondguess.io.datasets import Dataset
from secondguess.io.served import VERSION, LogFields
from secondguess.runtime.errors import OptionError, counted, notice
from secondguess.table.schema import Column, loose_spelling


def logged_predictions(
    given: Given, data: Dataset, may_add: bool, of_one_version: bool
) -> tuple[Given, dict[str, Any]]:
    """Which columns they are in, and any columns to put in the table for that.

    What is learned about a model's errors must be ``of_one_version``, which is the last.
    """
    frame = named_frame(data.X)
    fields = LogFields.among(frame)
    if not fields.columns:
        raise OptionError("The table lacks the fields of a log. Give a model, or --predicted.")
    predicted, of_class = fields.columns["prediction"], fields.probabilities
    is_numeric = not of_class and "confidence" not in fields.columns
    if may_add and (added := _from_confidence(frame, fields, data.y)):
        of_class = {name[2:-1]: name for name in added}
    else:
        added = {}
    frame = frame.assign(**added)
    is_used = _versions_used(frame, fields, of_one_version and may_add)
    if not is_used.all():
        added[predicted] = frame[predicted].convert_dtypes().where(is_used).array
    # Lines of 0.2.0 have none, and nor do those of a version that lacked a class.
    is_whole = frame.loc[is_used, list(of_class.values())].notna().all(axis=None)
    kind = given.kind
    return replace(
        given,
        predicted=predicted,
        probabilities=of_class if of_class and is_whole else None,
        kind=lambda y: is_numeric if kind(y) is None else kind(y),
    ), added


def _from_confidence(frame: pd.DataFrame, fields: LogFields, y: Any) -> dict[str, Any]:
    """Of two classes, the predicted one's probability gives both, where a line lacks them."""
    given = list(fields.probabilities.values())
    if "confidence" not in fields.columns or (given and frame[given].notna().all(axis=None)):
        return {}
    said = frame[fields.columns["prediction"]]
    seen = [*fields.probabilities, *said.dropna().unique(), *pd.Series(y).dropna().unique()]
    classes = tuple({loose_spelling(label): label for label in seen}.values())
    if len(classes) != 2:
        return {}
    codes = Column("", "nominal", classes).codes_of(said.tolist())
    chances = pd.to_numeric(frame[fields.columns["confidence"]], errors="coerce").to_numpy(float)
    return {f"p({x})": np.where(codes == at, chances, 1 - chances) for at, x in enumerate(classes)}


def _versions_used(frame: pd.DataFrame, fields: LogFields, is_one: bool) -> np.ndarray:
    versions = frame.get(fields.columns.get(VERSION), pd.Series("", frame.index))
    codes, distinct = pd.factorize(versions, use_na_sentinel=False)
    if len(distinct) > 1:
        start = f"The log holds the predictions of {counted(len(distinct), 'version')} of the model"
        if is_one:
            notice(f"{start}. Only those of the last, {versions.iloc[-1]}, are used.")
            return np.asarray(codes == codes[-1])
        notice(f"{start}, which are scored together. evaluate --by {VERSION} scores each.")
    return np.ones(len(frame), bool)
