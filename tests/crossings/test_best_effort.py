"""The pools of ``effort="best"``, through the workflows and the ways to ship."""

import re

import numpy as np
import pytest
from crossings import cases
from crossings.test_crossings import assert_alike, name_of

import secondguess as sg


def curved(target, seed, n_rows):
    """The target is curved in what the members learn, which only the second level can follow."""
    table = cases.awkward_table("numbers", seed, n_rows).drop(columns="day")
    classes = np.where(table["y"].between(6, 9), "yes", "no")
    return table.assign(y=(table["y"] - 6) ** 3 if target == "numbers" else classes)


@pytest.fixture(scope="module", params=cases.TARGETS)
def target(request):
    return request.param


def portfolio(target):
    options = {"effort": "best", "members": "boosting", "time_limit": 600, "n_jobs": 1}
    model = sg.train(curved(target, 0, 120), "y", **options).model
    assert re.search(r"^boosted trees, setting \d", model.describe(), re.MULTILINE)
    return model


def second_level(target):
    members = ["crosses", "linear" if target == "numbers" else "logistic"]
    model = sg.train(curved(target, 0, 1000), "y", effort="best", members=members, n_jobs=1).model
    weighed = model.describe().partition("The second level reads")[0]
    assert "crosses" in weighed
    assert "\nsecond level" in weighed
    return model


@pytest.fixture(scope="module", params=[portfolio, second_level], ids=name_of)
def model(request, target):
    return request.param(target)


@pytest.mark.parametrize("workflow", [cases.card, cases.monitor], ids=name_of)
def test_a_saved_model_and_a_file_give_the_same(workflow, model, target, tmp_path):
    new, old = curved(target, 1, 60), curved(target, 2, 60)
    sg.save(model, path := tmp_path / "model.sg")
    files = cases.semicolons(new, tmp_path / "new"), cases.semicolons(old, tmp_path / "old")
    found = workflow(cases.Case(path, None, is_ours=True), *files)
    assert_alike(found, workflow(cases.Case(model, None, is_ours=True), new, old), "semicolons")


@pytest.mark.parametrize("way", cases.SHIPPING, ids=name_of)
def test_every_way_to_ship_gives_what_each_row_gets_alone(way, model, target, tmp_path):
    table = curved(target, 1, 20).drop(columns="y")
    alone = [cases.own_call(model, table.iloc[[at]], tmp_path)[0] for at in range(len(table))]
    assert list(way(model, table, tmp_path)) == pytest.approx(alone, rel=1e-5, abs=1e-5)
