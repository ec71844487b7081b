"""Files saved by earlier versions still open, and give what they gave then."""

import json
import zipfile

import pytest
from sklearn.base import is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import InconsistentVersionWarning
from storage.specimens import NAMES, outputs
from storage.write_fixtures import FIXTURES, load_fixture, read_rows

import secondguess as sg
from secondguess.cli.main import run
from secondguess.core.model import TableModel
from secondguess.storage.archive import FORMAT, OBJECTS
from secondguess.storage.stored_classes import _PLACES

each_fixture = pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob("*/*.sg")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@each_fixture
def test_an_old_file_gives_its_old_outputs(path, recwarn, request):
    model, expected = load_fixture(path)
    is_other_version = any(x.category is InconsistentVersionWarning for x in recwarn)
    if is_other_version and isinstance(model, CalibratedClassifierCV):
        reason = "scikit-learn 1.10 gives an older calibrator logits in place of probabilities"
        request.applymarker(pytest.mark.xfail(reason=reason, raises=AssertionError))
    found = outputs(model, read_rows(expected["rows"]))
    for method, columns in expected["outputs"].items():
        for column, wanted in zip(found[method], columns, strict=True):
            # Another machine's BLAS rounds differently, and some models work in float32.
            assert column == [
                pytest.approx(x, 1e-4, 1e-6) if type(x) is float else x for x in wanted
            ]


@each_fixture
def test_an_old_file_describes_itself_and_saves_again(path, tmp_path):
    model, recorded = load_fixture(path)
    sg.save(model, tmp_path / "again.sg")
    again = sg.load(tmp_path / "again.sg", trusted=recorded.get("trusted", ()))
    X = read_rows(recorded["rows"])
    assert outputs(again, X) == outputs(model, X)
    if hasattr(model, "describe"):
        assert again.describe() == model.describe() != ""


@each_fixture
def test_an_old_model_is_explained(path, tmp_path, capsys):
    model, recorded = load_fixture(path)
    if not isinstance(model, TableModel):
        assert run(["explain", str(path)]) == 2
        return
    X, file = read_rows(recorded["rows"]), tmp_path / "rows.csv"
    X.assign(truth=model.predict(X)).to_csv(file, index=False)
    for more in [[], [file, "--target", "truth"], [file, "--row", 1]]:
        assert run(["explain", *map(str, [path, *more, "--jobs", 1])]) == 0
        printed = capsys.readouterr().out
        assert printed
    if is_classifier(model):
        assert str(model.predict(X)[0]) in printed


def test_every_specimen_has_a_fixture():
    assert set(NAMES) <= {path.stem for path in (FIXTURES / f"format-{FORMAT}").glob("*.sg")}


def test_every_stored_class_is_in_a_fixture():
    # They hold another library's estimator, which only that library can keep.
    found = {"Adapter", "RegressorAdapter"}
    for path in FIXTURES.glob("*/*.sg"):
        with zipfile.ZipFile(path) as archive:
            objects = json.loads(archive.read(OBJECTS))
        found |= {x[1].partition("+")[0] for x in objects if x[0] in ("record", "estimator")}
    assert set(_PLACES) <= found
