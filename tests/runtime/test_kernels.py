"""Small jobs compile little, and give the same bits as compiled code."""

import gc

import numba
import numpy as np
import pytest
from kernel_support import package_kernels
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.laplace import LaplaceRidge
from secondguess.runtime.kernels import _DeferredKernel, always_compiled, inner, kernel


def double(x):
    return 2 * x


@pytest.fixture
def deferred(tmp_path, monkeypatch):
    """Makes a kernel as a new process would. Three calls as Python are within its allowance."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(_DeferredKernel, "allowed_seconds", 3.5)
    return lambda: kernel(double, twin=lambda x: "twin", python_seconds=lambda x: x)


def test_small_calls_run_as_python_until_they_add_up(deferred):
    function = deferred()
    assert [function(1) for _ in range(5)] == ["twin"] * 3 + [2, 2]


def test_a_large_call_compiles_at_once_and_later_runs_use_the_cache(deferred):
    assert deferred()(4) == 8
    assert deferred()(1) == 2


def test_compiling_can_be_forced_for_a_while(deferred):
    later = deferred()
    assert later(1) == "twin"
    with always_compiled():
        assert deferred()(1) == 2
    assert later(1) == "twin"


def test_a_helper_compiles_once_for_a_counter_that_starts_at_a_constant():
    helper, other = inner(double), inner(lambda x: x + 1)

    def count(n):
        total = 1
        for _ in range(n):
            total = other(helper(total))
        return total

    assert numba.njit(count)(3) == count(3) == 15
    assert helper.signatures == [(numba.int64,)]
    assert gc.isenabled()


def answers(seed):
    X, y = mixed_table(400, seed)
    random = np.random.default_rng(seed)
    # Their pairs with each other are too large to store whole.
    X["town"], X["job"] = random.integers(60, size=(2, len(X))).astype(str)
    X["constant"], weights = 1.0, random.uniform(0.2, 3, len(X))
    new = X[::-3].assign(size=lambda rows: rows["size"].round(), job=["unseen", None] * 67)
    models = [
        sg.AODEClassifier(),
        sg.AODEClassifier(backoff=5, missing="value"),
        sg.TANClassifier(backoff=0, missing="skip"),
        sg.C45Classifier(),
        sg.RandomForestClassifier(n_estimators=8, oob_score=True, random_state=0),
        sg.RandomForestClassifier(n_estimators=8, voting="hard", max_depth=4, random_state=0),
        BoostedTrees(learning_rate=0.8, leaf_rows=5),
        LaplaceRidge(n_centres=50),
    ]
    for model in models:
        model.fit(X, y if seed else y == "small", sample_weight=weights)
        yield model.predict_proba(new)
        if isinstance(model, sg.C45Classifier):
            yield model._nodes_reached(model._encode(new))
        yield getattr(model, "oob_decision_function_", np.empty(0))
    X, price = priced_table(200, seed)
    for loss in ["squared", 0.9]:
        forest = sg.RandomForestRegressor(n_estimators=8, loss=loss, random_state=0)
        yield forest.fit(X, price).predict(new[X.columns])


@pytest.mark.filterwarnings("ignore:.*out.of.bag")
@pytest.mark.parametrize("seed", [0, 1], ids=["two classes", "three classes"])
def test_every_twin_gives_the_bits_of_its_kernel(seed, monkeypatch):
    with always_compiled():
        expected = list(answers(seed))
    called = set()

    def as_python(self, *args):
        called.add(self)
        with np.errstate(all="ignore"):
            assert self.python_seconds(*args) >= 0
            return self.twin(*args)

    monkeypatch.setattr(_DeferredKernel, "__call__", as_python)
    for found, wanted in zip(answers(seed), expected, strict=True):
        assert found.tobytes() == wanted.tobytes()
    assert called == {each for each in package_kernels() if isinstance(each, _DeferredKernel)}
