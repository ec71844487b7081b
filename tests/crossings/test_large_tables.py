"""A model of a table too large to hold, and rows in Dask's partitions, in every workflow."""

import pandas as pd
import pytest
from crossings import cases
from large_tables import QUICK, lower_limits

import secondguess as sg
from secondguess.external import fitted

dd = pytest.importorskip("dask.dataframe", reason="needs the dask extra")


@pytest.fixture(scope="module", params=cases.TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def case(target, tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    source = cases.semicolons(cases.awkward_table(target, 7, 4000), folder / "training")
    with pytest.MonkeyPatch.context() as monkeypatch:
        lower_limits(monkeypatch, 200)
        model = sg.train(source, "y", output=folder / "large.sg", by="member", **QUICK).model
    assert "boosted trees on all rows  " in model.describe()
    return cases._ours(sg.load(folder / "large.sg"))


def partitions(table):
    """The first has no rows."""
    return dd.from_pandas(table, npartitions=3).map_partitions(lambda x: x[x.index >= 40])


def assert_alike(found, expected):
    found, expected = (pd.json_normalize(x).T.explode(0).infer_objects() for x in (found, expected))
    pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=2e-6)


@pytest.mark.parametrize("workflow", cases.WORKFLOWS, ids=lambda x: x.__name__)
def test_partitions_give_what_a_frame_does(workflow, case, target):
    new, old = cases.rows(target, "new"), cases.rows(target, "reference")
    assert_alike(
        workflow(case, partitions(new), partitions(old)), workflow(case, new[40:], old[40:])
    )


@pytest.mark.parametrize("kind", [cases.pipeline, cases.columns], ids=lambda x: x.__name__)
def test_so_they_do_for_a_model_from_elsewhere(kind, target, tmp_path):
    case = kind(target, tmp_path)
    new, old = (case.table(cases.rows(target, x)) for x in ("new", "reference"))
    for workflow in (cases.evaluate, cases.monitor):
        assert_alike(workflow(case, partitions(new), old), workflow(case, new[40:], old))


def test_another_librarys_model_gathers_only_some_rows_but_every_class(monkeypatch):
    lightgbm = pytest.importorskip("lightgbm")
    table = pd.DataFrame({"x": range(6000), "y": ["a", "b"] * 3000})
    table.loc[4001, "y"] = "rare"
    rows = lightgbm.Dataset(table[["x"]], pd.factorize(table["y"])[0])
    booster = lightgbm.train({"objective": "multiclass", "num_class": 3, "verbose": -1}, rows, 2)
    expected, own, sizes = sg.evaluate(booster, table, "y").scores, fitted.computed, []
    monkeypatch.setattr(fitted, "computed", lambda x: sizes.append(len(x := own(x))) or x)
    found = sg.evaluate(booster, dd.from_pandas(table, npartitions=2), "y").scores
    assert found == pytest.approx(expected) and sizes[0] < 1100


def test_labels_may_come_by_key_or_as_a_series(case, target):
    new = cases.rows(target, "new")
    expected, X = sg.evaluate(case.model, new[40:]).scores, partitions(new)
    by_key = sg.evaluate(case.model, X.drop(columns="y"), labels=new[["id", "y"]], on="id")
    assert by_key.scores == pytest.approx(expected)
    assert sg.evaluate(case.model, X.drop(columns="y"), X["y"]).scores == pytest.approx(expected)


@pytest.mark.parametrize("way", cases.SHIPPING, ids=lambda x: x.__name__)
def test_every_way_to_ship_predicts_the_same(way, case, target, tmp_path):
    table = cases.rows(target, "reference").drop(columns="y")
    expected = cases.predict(case, table, None)["prediction"]
    assert list(way(case.model, table, tmp_path)) == pytest.approx(expected, rel=1e-5, abs=2e-6)
