from pathlib import Path

import pytest
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import secondguess as sg
from secondguess.storage.held_rows import row_holders

X, y = load_iris(return_X_y=True, as_frame=True)
SURE, MAYBE = "file holds training rows", "file may hold training rows"


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ("knn", SURE),
        ("svm", SURE),
        ("vote(knn, svm, nb)", SURE),
        ("bagging(knn, n_estimators=3)", SURE),
        ("auto(members=[knn])", SURE),
        (make_pipeline(StandardScaler(), sg.KNNClassifier()), SURE),
        (GridSearchCV(sg.KNNClassifier(), {"n_neighbors": [1]}, cv=2), SURE),
        (sg.BaggingClassifier(KNeighborsClassifier(), n_estimators=2), MAYBE),
        ("nb", None),
        ("svm(kernel=linear)", None),
        (make_pipeline(StandardScaler(), LogisticRegression()), None),
    ],
)
def test_saving_tells_once_of_rows(model, said, tmp_path, caplog):
    fitted = (sg.make_model(model) if isinstance(model, str) else model).fit(X, y)
    sg.save(fitted, tmp_path / "model.sg")
    assert caplog.text.count("training rows") == (said is not None)
    assert said is None or said in caplog.text


def test_training_and_exporting_tell_of_rows(tmp_path, caplog):
    pytest.importorskip("onnxruntime")
    trained = sg.train(X, y * 1.5, model="knn", output=tmp_path / "model.sg", n_jobs=1)
    assert caplog.text.count(SURE) == 1
    sg.export(trained.model, tmp_path / "model.onnx")
    assert caplog.text.count(SURE) == 2


def test_an_old_kernel_member_is_known_to_be_rows():
    oldest = min(Path(__file__).parent.glob("fixtures/*/laplace.sg"))
    assert list(row_holders(sg.load(oldest)))
