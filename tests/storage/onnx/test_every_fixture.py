"""Every kind of model that a file can hold, old or new, exports faithfully or is refused."""

import pytest
from onnx_support import assert_exports_alike
from storage.write_fixtures import FIXTURES, load_fixture, read_rows

import secondguess as sg

NO_TABLE_MODELS = [
    *["forecaster", "recurrent-classifier", "recurrent-regressor", "map"],
    *["equal-width", "mdl", "imputer", "preparer", "text-encoder"],
    # scikit-learn's own wrappers.
    *["pipeline", "calibrated", "calibrated-auto", "calibrated-boosted", "columns"],
    "voting",
]
REFUSALS = dict.fromkeys(NO_TABLE_MODELS, "classifiers or regressors of tables") | {
    "auto-sparse": "sparse matrix",
    "correction-of-booster": "Put that model's predictions in columns",
    "correction-of-outside-classifier": "Put that model's predictions in columns",
    "correction-of-outside-regressor": "Put that model's predictions in columns",
    "prepared": "free text",
    "profiled": "free text",
    "text-ngrams": "--ngrams words",
    "text-topics": "--ngrams words",
}


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("*/*.sg")), ids=lambda path: path.stem)
def test_a_saved_model_exports_or_is_refused(path, tmp_path):
    model, recorded = load_fixture(path)
    if path.stem not in REFUSALS:
        assert_exports_alike(model, read_rows(recorded["rows"]), tolerance=1e-5)
        return
    with pytest.raises(sg.DataError, match=REFUSALS[path.stem]):
        sg.export(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())
