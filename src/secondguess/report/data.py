"""A Document as data for programs."""

import json
from typing import Any, TextIO

import pandas as pd

from secondguess.io.writing import write_delimited
from secondguess.report.document import Document


def write_csv(document: Document, file: TextIO) -> None:
    write_delimited(document.records, file)


def json_records(frame: pd.DataFrame) -> Any:
    """Through pandas, which writes NaN as null and knows NumPy's types."""
    return json.loads(frame.to_json(orient="records", double_precision=15, date_format="iso"))


def write_json(document: Document, file: TextIO) -> None:
    results = json_records(document.records)
    facts = json.loads(json.dumps(document.facts), parse_constant=lambda _: None)  # NaN is null.
    whole = {"finding": document.finding, **facts, "results": results}
    json.dump(whole | {"notes": document.notes}, file, indent=2, allow_nan=False)
    file.write("\n")
