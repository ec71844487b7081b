import pytest

from secondguess import read_table
from secondguess.io.reading import read_file
from secondguess.io.settings import ReadSettings
from secondguess.io.signature import Signature
from secondguess.table.encoding import encode
from secondguess.table.examples import encode_target


@pytest.fixture
def saved(tmp_path):
    """Puts text or bytes in a file, unchanged, and gives its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(saved):
    """Reads text as a file, and gives its columns as lists, with None where missing."""

    def columns(content, name="table.csv", **options):
        frame = read_table(saved(content, name), **options)
        return frame.astype(object).where(frame.notna(), None).to_dict("list")

    return columns


@pytest.fixture
def trained_on(saved):
    """What a model would know of a training file whose last column is the target."""

    def read_spec(content, **settings):
        reading = read_file(saved(content, "training.csv"), ReadSettings(**settings))
        X, y = reading.frame.iloc[:, :-1], reading.frame.iloc[:, -1]
        return Signature(encode(X).schema, reading.conventions, encode_target(y)[0])

    return read_spec
