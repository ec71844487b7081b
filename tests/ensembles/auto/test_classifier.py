import numpy as np
import pandas as pd
import pytest
from support import mixed_table

import secondguess as sg


def test_the_expected_score_holds_on_new_rows():
    X, y = mixed_table(2600)
    model = sg.AutoClassifier().fit(X[:600], y[:600])
    assert model.expected_accuracy_ > 0.85
    assert model.score(X[600:], y[600:]) == pytest.approx(model.expected_accuracy_, abs=0.04)
    description = model.describe()
    assert f"{model.expected_accuracy_:.1%}" in description and "weight" in description


@pytest.mark.parametrize("n_rows", [400, 2000])
def test_on_shuffled_labels_the_expected_score_is_chance_and_the_guard_holds(n_rows):
    X, _ = mixed_table(n_rows)
    # At 2,000 rows, the last seed leaves the pool so far below chance that its opposite looks good.
    shuffles = [np.random.default_rng(seed).permutation(n_rows) % 2 for seed in (0, 1, 2, 13)]
    models = [sg.AutoClassifier().fit(X, y) for y in shuffles]
    standard_error = 0.5 / np.sqrt(n_rows * len(models))
    mean = np.mean([model.expected_accuracy_ for model in models])
    assert mean == pytest.approx(0.5, abs=3 * standard_error)
    for model in models:
        assert model.expected_log_loss_ == pytest.approx(np.log(2), abs=0.015)
        assert model.ensemble_.rectifier_ is None


def test_a_large_table_gives_the_same_model_on_any_threads_and_after_saving(tmp_path, capfd):
    X, y = mixed_table(5500)
    X["town"] = np.random.default_rng(0).integers(80, size=len(X)).astype(str)
    one, two = (sg.AutoClassifier(n_jobs=n).fit(X, y) for n in (1, 2))
    assert "boosted trees  " in one.describe() and capfd.readouterr() == ("", "")
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))
    sg.save(one, tmp_path / "auto.sg")
    loaded = sg.load(tmp_path / "auto.sg")
    np.testing.assert_array_equal(loaded.predict_proba(X), one.predict_proba(X))
    np.testing.assert_allclose(loaded.predict_proba(X[7:8]), one.predict_proba(X)[7:8], atol=1e-6)


@pytest.mark.parametrize(
    ("n_rows", "n_columns", "n_classes"), [(20, 3, 2), (4, 2, 2), (500, 6, 100), (60, 2000, 2)]
)
def test_it_copes_with_odd_shapes(n_rows, n_columns, n_classes):
    random = np.random.default_rng(0)
    centres = random.normal(0, 10, (n_classes, n_columns))
    y = np.arange(n_rows) % n_classes
    X, X_test = (centres[y] + random.normal(size=(n_rows, n_columns)) for _ in range(2))
    assert sg.AutoClassifier().fit(X, y).score(X_test, y) > 0.95


@pytest.mark.parametrize("n_rows", [100, 1600])
def test_a_class_of_one_row_keeps_its_column_and_harms_nothing(n_rows):
    X, y = mixed_table(n_rows)
    y = y.astype(str).mask(y.index == 0, "lone")
    model = sg.AutoClassifier().fit(X, y)
    assert model.classes_.tolist() == ["large", "lone", "medium", "small"]
    assert np.isfinite(model.predict_proba(X)).all() and model.expected_accuracy_ > 0.75


def test_a_columns_unit_changes_no_answer():
    X, y = mixed_table(1600)
    scaled = X.assign(size=X["size"] * 2.0**-200, noise=X["noise"] * 2.0**200)
    plain, tiny = (sg.AutoClassifier().fit(table, y).predict_proba(table) for table in (X, scaled))
    np.testing.assert_allclose(plain, tiny, atol=0.05)


def test_it_prepares_the_table_and_says_how():
    X, y = mixed_table(200)
    X = X.assign(id=[f"row-{i}" for i in range(200)], day=pd.date_range("2020", periods=200))
    model = sg.AutoClassifier().fit(X, y)
    assert "Dropped 'id'" in model.describe() and "Took 'day' as a date" in model.describe()
    np.testing.assert_array_equal(model.predict(X.assign(id="new")), model.predict(X))
