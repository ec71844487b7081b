import json

import numpy as np
import pandas as pd
import pytest
from brute_force import shapley_values
from matplotlib.figure import Figure
from sklearn.tree import DecisionTreeRegressor
from support import priced_table

import secondguess as sg
from secondguess import plots
from secondguess.cli.main import run

(X, y), (NEW, TRUTH) = priced_table(400), priced_table(60, seed=1)
FEW = NEW[:8]


def trained(text, target=y):
    return sg.train(X, target, model=text, n_jobs=1).model


def true_effects(model, background):
    return shapley_values(model.predict, FEW, background)[..., 0]


@pytest.mark.parametrize("text", ["linear", "linear(loss=0.9)", "forest(n_estimators=5)"])
def test_exact_effects_are_shapley_values(text):
    model = trained(text)
    found = sg.explain(model, FEW, reference=X[:30])
    assert found.scale == "prediction" and not found.errors.any(axis=None)
    assert np.allclose(found.effects, true_effects(model, X[:30]))
    assert np.allclose(found.effects.sum(axis=1) + found.baseline, model.predict(FEW))


@pytest.mark.parametrize("text", ["knn", "linear(loss=poisson)", "forest(n_estimators=5,loss=0.9)"])
def test_sampled_effects_add_up_and_keep_to_their_error(text):
    model = trained(text)
    found, truth = sg.explain(model, FEW, reference=X[:30], samples=12), true_effects(model, X[:30])
    misses = np.abs(found.effects - truth).to_numpy()
    assert (misses <= found.errors.to_numpy() + 1e-9).mean() >= 0.9
    assert misses.mean() < 0.3 * np.abs(truth).mean()
    assert np.allclose(found.effects.sum(axis=1) + found.baseline, model.predict(FEW))
    alone = sg.explain(model, FEW[3:4], reference=X[:30], samples=12)
    assert np.allclose(alone.effects, found.effects[3:4], rtol=0, atol=1e-9)


def test_columns_that_multiply_are_sampled_closely():
    found = sg.explain(trained("linear(loss=poisson)", np.exp(y / 100)), FEW)
    assert found.errors.mean(axis=None) < 0.05 * found.effects.abs().mean(axis=None)


@pytest.mark.parametrize("text", ["linear", "knn"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_the_targets_unit_changes_only_the_effects_unit(text, unit):
    plain, scaled = (sg.explain(trained(text, y * x), FEW) for x in (1, unit))
    assert np.allclose(scaled.effects / unit, plain.effects, atol=1e-6)
    cells = [x.reasons(2).replace(r" \(.*", "", regex=True) for x in (plain, scaled)]
    assert cells[0].equals(cells[1]) and cells[0].notna().all(axis=None)


def test_reasons_go_by_size_and_say_which_way():
    table = pd.DataFrame({"rooms": [1, 2, 3] * 20, "floor": [0, 4] * 30})
    model = sg.LinearRegressor(alpha=0).fit(table, 100 * table["rooms"] - 10 * table["floor"])
    found = sg.predict(model, pd.DataFrame({"rooms": [1, 2], "floor": [0, 4]}), reasons=2)
    assert found["reason 1"].tolist() == ["rooms is 1 (-100.0)", "floor is 4 (-20.00)"]
    assert found["reason 2"].tolist() == ["floor is 0 (+20.00)", pd.NA]


def test_importances_are_the_error_that_shuffling_adds():
    model = trained("linear(loss=absolute)")
    found = sg.explain(model, NEW, TRUTH)
    assert list(found.importances["column"][:3]) == ["size", "colour", "member"]
    assert found.importances["rmse_added"][0] > 30 > 3 > found.importances["rmse_added"][4]
    assert "raises the MAE" in str(found) and "<svg" in found.to_html()
    assert X.columns[model.feature_importances_.argmax()] == "size"
    axes = plots.column_effect(found, "size", ax=Figure().subplots())
    assert "units of price" in axes.get_ylabel()


def test_another_librarys_regressor():
    old, new = (x[["size", "noise"]].fillna(10) for x in (X, FEW))
    model = DecisionTreeRegressor(max_depth=3).fit(old, y)
    found = sg.explain(model, new, reference=old)
    assert np.allclose(found.effects.sum(axis=1) + found.baseline, model.predict(new))
    with pytest.raises(sg.OptionError, match="not a fitted"):
        sg.explain(DecisionTreeRegressor(), new, reference=old)


def test_a_row_and_a_file_of_effects(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    sg.save(model := trained("linear"), "m.sg")
    NEW.assign(price=TRUTH).to_csv("new.csv", index=False)
    capsys.readouterr()
    assert (
        run(["explain", "m.sg", "new.csv", "--row", "2", "--format", "json", "-o", "effects.csv"])
        == 0
    )
    shown, written = json.loads(capsys.readouterr().out), pd.read_csv("effects.csv")
    answer = shown["baseline"] + sum(x["effect"] for x in shown["results"])
    assert shown["answer"] == pytest.approx(model.predict(NEW)[1]) == answer
    assert shown["truth"] == pytest.approx(TRUTH[1])
    sums = written.filter(like="effect(").sum(axis=1) + written["baseline"]
    assert np.allclose(sums, written["prediction"])
    assert "predicts 'price'" in str(sg.explain(model))


def test_options_for_classes_are_refused():
    with pytest.raises(sg.OptionError, match="--positive is for classes"):
        sg.explain(model := trained("linear"), FEW, positive=1)
    with pytest.raises(sg.OptionError, match="no class"):
        _ = sg.explain(model, FEW).explained_class
