"""Running an exported file as its contract says, with nothing of secondguess but ``export``."""

import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from support import require_onnx

import secondguess as sg

require_onnx()

import onnx  # noqa: E402
import onnxruntime  # noqa: E402


def exported(model):
    """A session of the model's file, which must be valid and hold only standard operators."""
    with tempfile.TemporaryDirectory() as folder:
        content = sg.export(model, Path(folder) / "model.onnx").path.read_bytes()
    onnx.checker.check_model(content, full_check=True)
    assert {x.domain for x in onnx.load_from_string(content).opset_import} <= {"", "ai.onnx.ml"}
    return onnxruntime.InferenceSession(content)


def metadata(session):
    return {k: json.loads(x) for k, x in session.get_modelmeta().custom_metadata_map.items()}


def feed(session, X):
    X = X.rename(columns=str) if isinstance(X, pd.DataFrame) else pd.DataFrame(X).add_prefix("x")
    return {each.name: _cells(X[each.name], each.type) for each in session.get_inputs()}


def _cells(column, kind):
    if kind == "tensor(string)":
        return np.array(["" if pd.isna(x) else str(x) for x in column], object)
    if column.dtype.kind == "M":
        column = column.map(pd.Timestamp.timestamp, na_action="ignore")
    return column.to_numpy(np.float64, na_value=np.nan)


def with_odd_cells(X, seed=0):
    """The rows, and then again with missing values and unseen categories all over."""
    random, odd = np.random.default_rng(seed), X.copy()
    for name in odd:
        if odd[name].dtype.kind not in "iufMm":
            odd[name] = odd[name].astype(object).mask(random.random(len(X)) < 0.15, "never seen")
        odd[name] = odd[name].mask(random.random(len(X)) < 0.15)
    return pd.concat([X, odd], ignore_index=True)


def assert_exports_alike(model, X, tolerance=1e-9):
    """On these rows, and on odd ones like them. Gives the session."""
    session = exported(model)
    X = with_odd_cells(X) if isinstance(X, pd.DataFrame) else X
    if getattr(model, "_exposure_column", None):  # The model refuses a row without one.
        X = X.fillna({model._exposure_column: 0})
    answers, *others = session.run(None, feed(session, X))
    expected = model.predict(X)
    if not others:
        margin = tolerance * np.abs(expected).max()
        np.testing.assert_allclose(answers, expected, rtol=0, atol=margin, equal_nan=False)
        return session
    probabilities = model.predict_proba(X)
    np.testing.assert_allclose(others[0], probabilities, rtol=0, atol=tolerance, equal_nan=False)
    best = np.sort(probabilities, axis=1)[:, -2:]
    is_clear = np.ptp(best, axis=1) > 2 * tolerance
    assert answers[is_clear].tolist() == expected[is_clear].tolist()
    return session
