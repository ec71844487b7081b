"""One row gets the answer that it has in a table, and what makes that quick is never stale."""

import gc
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from support import mixed_table
from threadpoolctl import threadpool_info, threadpool_limits

import secondguess as sg
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.discriminant import Discriminant
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.runtime.parallel import single_threaded_blas

MODELS = {
    "boosting": BoostedTrees(learning_rate=0.8, leaf_rows=5),
    "network": TabularNetwork(max_epochs=1),
    "mlp": sg.MLPClassifier(max_iter=2, n_networks=2),
    "aode": sg.AODEClassifier(),
    "tan": sg.TANClassifier(),
    "discriminant": Discriminant(quadratic=True),
    "laplace": LaplaceRidge(n_centres=30),
}


def table(seed):
    """With a column that is target-encoded, a near copy, and one that only one row lacks."""
    X, y = mixed_table(200, seed)
    random = np.random.default_rng(seed)
    X["town"] = random.integers(70, size=len(X)).astype(str)
    X["echo"] = X["noise"] + random.normal(0, 0.095, len(X))
    X.loc[0, "noise"] = np.nan
    return X, y


@pytest.fixture(scope="module", params=MODELS)
def model(request):
    return clone(MODELS[request.param]).fit(*table(0))


def test_rows_answered_one_by_one_on_many_threads_are_as_in_the_table(model):
    X = table(1)[0][:40]
    with ThreadPoolExecutor(4) as threads:
        alone = list(threads.map(model.predict_proba, X.to_dict("records")))
    np.testing.assert_allclose(np.vstack(alone), model.predict_proba(X), atol=1e-6)


def test_predicting_adds_nothing_to_a_pickle_and_keeps_no_model_alive(model):
    fresh = pickle.loads(pickle.dumps(model))
    before, reference = pickle.dumps(fresh), weakref.ref(fresh)
    fresh.predict(table(1)[0])
    assert pickle.dumps(fresh) == before
    gc.disable()
    del fresh
    gc.enable()
    assert reference() is None


@pytest.mark.parametrize(
    ("name", "change"),
    [
        *[(name, "fit") for name in ["network", "mlp", "aode"]],
        *[(name, "partial_fit") for name in ["mlp", "aode", "tan"]],
        ("aode", "set_params"),
    ],
)
def test_a_changed_model_answers_as_a_copy_that_never_predicted(name, change):
    X, y = table(1)
    model = clone(MODELS[name]).fit(*table(0))
    before = model.predict_proba(X)
    model.set_params(alpha=9.0) if change == "set_params" else getattr(model, change)(X, y)
    assert not np.allclose(model.predict_proba(X), before)
    expected = pickle.loads(pickle.dumps(model)).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected, atol=1e-6)


@pytest.mark.parametrize("columns", [slice(None), ["size"], ["colour"]], ids=str)
def test_stacked_networks_give_the_mean_of_the_folds(columns):
    X, y = table(0)
    X = X.loc[:, columns]
    model = TabularNetwork(max_epochs=1).fit(X, y)
    if X.shape[1] > 1:
        encoders = [fold.encoder for fold in model.networks_]
        assert len({len(encoder.design.marked) for encoder in encoders}) > 1
        assert len({encoder.components.shape for encoder in encoders}) > 1
    rows = model._prepared(model._encode(pd.concat([X, X])))
    expected = np.mean([fold.outputs(rows) for fold in model.networks_], axis=0)
    np.testing.assert_allclose(model._scores(rows), expected, atol=1e-5)


def test_predict_takes_a_dict_or_a_list_of_them():
    X, y = mixed_table(100)
    model = sg.NaiveBayesClassifier().fit(X, y)
    whole = sg.predict(model, X, probabilities=True)
    rows = X.assign(id=2**60 + X.index).to_dict("records")
    for given, expected in [(rows[0], whole[:1]), (rows[:3], whole[:3]), (rows, whole)]:
        pd.testing.assert_frame_equal(sg.predict(model, given, probabilities=True), expected)
    pd.testing.assert_frame_equal(sg.predict(model, X[7:8], probabilities=True), whole[7:8])
    assert sg.predict(model, rows[1], keep="id")["id"].tolist() == [2**60 + 1]
    with pytest.raises(sg.DataError, match="no column 'colour'"):
        sg.predict(model, {name: cell for name, cell in rows[0].items() if name != "colour"})
    for predict in [model.predict, lambda X: sg.predict(model, X)]:
        with pytest.raises(sg.DataError, match="A dict is one row"):
            predict(X.to_dict("list"))


@pytest.mark.parametrize(("cell", "options"), [("1,5", {}), (-999, {"missing": "-999"})])
def test_a_dict_is_read_as_the_training_file_was(tmp_path, cell, options):
    X, y = mixed_table(60)
    X[["size"]].assign(y=y).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    model = sg.train(tmp_path / "a.csv", "y", model="nb", **options).model
    meant = pd.DataFrame({"size": [np.nan if options else 1.5]})
    confidence = sg.predict(model, {"size": cell})["confidence"].item()
    assert confidence == pytest.approx(model.predict_proba(meant).max(), abs=1e-6)


def test_blas_has_one_thread_until_the_last_holder_leaves():
    def threads():
        return {x["num_threads"] for x in threadpool_info() if x["user_api"] == "blas"}

    with threadpool_limits(2, "blas"):
        before = threads()
        with single_threaded_blas():
            with single_threaded_blas():
                pass
            assert threads() <= {1}
        assert threads() == before
