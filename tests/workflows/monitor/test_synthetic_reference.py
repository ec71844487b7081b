"""A profile's rows are synthetic, and nothing that tells real rows from them is a change."""

import itertools

import numpy as np
import pandas as pd
import pytest

import secondguess as sg


def stones(n_rows, random):
    """Columns that are functions of each other, more exactly than synthetic rows keep."""
    X = pd.DataFrame(random.lognormal(0, 0.3, (n_rows, 5)), columns=list("xyzuv"))
    X["y"], X["z"] = X["x"] * X["y"] ** 0.05, X["x"] * X["z"] ** 0.1
    return X.assign(weight=X["x"] * X["y"] * X["z"], depth=X["z"] / X["x"], ratio=X["x"] / X["y"])


def catalogue(n_rows, random):
    """Each kind has every combination of its options once, so near any row all rows are real."""
    rows = [
        [f"v{(kind + choice * (1 + at % 2)) % 5}" for at, choice in enumerate([*x, 0, 0, 0])]
        for kind in range(5)
        for x in itertools.product([0, 1], repeat=10)
    ]
    X = pd.DataFrame(rows).add_prefix("c").sample(n_rows, random_state=random)
    return X.assign(x=(X["c0"] > "v2") * 1.0)


def pupils(n_rows, random):
    """Hundreds of values near the count below which the preparer groups them."""
    names = [f"pupil {x}" for x in random.integers(300, size=n_rows)]
    return pd.DataFrame({"pupil": names, "x": random.normal(size=n_rows)})


def trained(X):
    y = X["x"] + np.random.default_rng(1).normal(0, X["x"].std(), len(X)) > X["x"].mean()
    return sg.train(X, y.to_numpy(), model="logistic", n_jobs=1).model


@pytest.mark.parametrize("make", [stones, catalogue, pupils])
def test_unchanged_rows_show_no_change_and_get_a_score(make):
    X = make(5000, np.random.default_rng(0))
    found = sg.monitor(trained(X[:3000]), X[3000:])
    assert not found.changed
    assert found.scores


def test_a_new_name_for_a_common_value_is_told_from_the_rare_ones(caplog):
    def shops(n_rows, seed):
        random = np.random.default_rng(seed)
        rare = [f"stall {x}" for x in random.integers(10**6, size=n_rows)]
        names = np.where(random.random(n_rows) < 0.2, rare, random.choice(["N", "S"], n_rows))
        return pd.DataFrame({"shop": names, "x": (names == "N") + random.normal(size=n_rows)})

    model, same = trained(shops(1500, 0)), shops(500, 1)
    renamed = same.replace({"N": "north"})
    assert not sg.monitor(model, same).changed
    assert "'north'" in str(sg.monitor(model, renamed))
    caplog.clear()
    sg.predict(model, same)
    assert "'shop'" not in caplog.text
    sg.predict(model, renamed)
    assert "'shop' has a value that was rare or absent in training" in caplog.text
