import io

import pytest

from secondguess import DataError
from secondguess.io.datasets import Input
from secondguess.io.signature import Signature
from secondguess.table.schema import Column, Schema


def test_standard_input_is_named_as_such(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.StringIO("a,b\n1,x\n"))
    with pytest.raises(DataError, match=r"^Standard input: The table has no column 'y'"):
        Input("-", "y", {}).read()


@pytest.mark.parametrize(
    "target, truths", [(Column("y"), "values"), (Column("y", "nominal", ("x",)), "classes")]
)
def test_an_absent_target_is_asked_for_by_its_kind(saved, target, truths):
    spec = Signature(Schema((Column("a"),)), target=target)
    with pytest.raises(DataError, match=f"column of true {truths} with --target"):
        Input(saved("a,b\n1,x\n"), None, {}).read_like(spec)
