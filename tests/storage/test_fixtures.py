"""Files saved by earlier versions still open, and give what they gave then."""

import json
import zipfile

import pytest
from storage.specimens import NAMES, outputs
from storage.write_fixtures import FIXTURES, read_rows

import secondguess as sg
from secondguess.storage.archive import FORMAT, OBJECTS
from secondguess.storage.stored_classes import _PLACES


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.sg")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_an_old_file_gives_its_old_outputs(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    found = outputs(sg.load(path), read_rows(expected["rows"]))
    for method, columns in expected["outputs"].items():
        for column, wanted in zip(found[method], columns, strict=True):
            # Another machine's BLAS rounds differently, and some models work in float32.
            assert column == [
                pytest.approx(x, 1e-4, 1e-6) if type(x) is float else x for x in wanted
            ]


def test_every_specimen_has_a_fixture():
    assert set(NAMES) <= {path.stem for path in (FIXTURES / f"format-{FORMAT}").glob("*.sg")}


def test_every_stored_class_is_in_a_fixture():
    found = {"Adapter"}  # It holds another library's estimator, which only that library can keep.
    for path in FIXTURES.glob("*/*.sg"):
        with zipfile.ZipFile(path) as archive:
            objects = json.loads(archive.read(OBJECTS))
        found |= {entry[1] for entry in objects if entry[0] in ("record", "estimator")}
    assert set(_PLACES) <= found
