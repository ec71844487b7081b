import numpy as np
import pandas as pd
import pytest
from brute_force import shapley_values
from matplotlib.figure import Figure
from scipy.special import logit, softmax
from sklearn.linear_model import LogisticRegression
from support import mixed_table

import secondguess as sg
from secondguess import plots
from secondguess.cli.main import run
from secondguess.core.effects import as_probabilities

(X, y), (NEW, _) = mixed_table(400), mixed_table(20, seed=1)


def messy(n_rows, seed):
    random = np.random.default_rng(seed)
    table = mixed_table(n_rows, seed)[0].assign(
        id=[f"k{seed}-{i}" for i in range(n_rows)],
        day=pd.Timestamp("2022") + pd.to_timedelta(random.integers(700, size=n_rows), "D"),
        town=[f"town {x}" for x in random.geometric(0.15, n_rows)],
        note=[
            f"the caller was {mood} about order {i} from {seed} today"
            for i, mood in enumerate(random.choice(["angry", "pleased"], n_rows))
        ],
    )
    score = table["note"].str.contains("angry") + (table["size"] > 11) * 0.8 + random.random(n_rows)
    return table, pd.Series(np.where(score > 1.3, "leaves", "stays"), name="outcome")


@pytest.mark.parametrize("text", ["nb", "aode", "knn", "mlp(max_iter=20)", "logistic+c45"])
def test_sampled_effects_are_within_their_stated_error(text):
    model = sg.make_model(text).fit(X, y)
    found = sg.explain(model, NEW, positive="small", reference=X[:40], samples=12)
    truth = shapley_values(model.predict_proba, NEW, X[:40])[
        ..., list(model.classes_).index("small")
    ]
    misses = np.abs(found.effects - truth).to_numpy()
    assert (misses <= found.errors.to_numpy()).mean() >= 0.9
    assert found.errors.to_numpy().mean() < 10 * misses.mean()
    assert misses.mean() < 0.3 * np.abs(truth).mean()


def test_more_samples_give_a_smaller_error():
    model = sg.AODEClassifier().fit(X, y)
    few, many = (sg.explain(model, NEW[:4], samples=n).errors.sum().sum() for n in (20, 320))
    assert many < few / 3


@pytest.mark.parametrize(
    "text", ["nb", "c45", "forest(n_estimators=5)", "logistic", "mlp(max_iter=5)"]
)
def test_effects_add_up_and_depend_on_no_other_row(text, tmp_path):
    sg.train(*messy(300, 0), model=text, output=tmp_path / "m.sg", n_jobs=1)
    model, rows = sg.load(tmp_path / "m.sg"), messy(12, 1)[0].set_axis(range(50, 62))
    rows.loc[52, ["town", "colour"]] = "a new town", "pink"
    found = sg.explain(model, rows, positive="leaves", n_jobs=1)
    assert list(found.effects) == list(rows) and found.effects.index.equals(rows.index)
    assert not found.effects["id"].any() and found.effects.abs().mean().idxmax() == "note"
    chances = model.predict_proba(rows)[:, 0]
    total = found.effects.sum(axis=1) + found.baseline
    np.testing.assert_allclose(total, logit(chances) if text == "logistic" else chances, atol=1e-6)
    assert found.errors.any(axis=None) == text.startswith(("nb", "mlp"))

    for others in [rows[2:3], rows[::-1][3:]]:
        again = sg.explain(model, others, positive="leaves").effects
        # A network computes in single precision, where even its probabilities vary so much.
        slack = 1e-7 if text.startswith("mlp") else 0
        np.testing.assert_allclose(again, found.effects.loc[others.index], rtol=0, atol=slack)


@pytest.mark.parametrize("text", ["nb", "forest(n_estimators=5)"])
def test_threads_change_nothing(text):
    model, rows = sg.make_model(text).fit(X, y), X[:140]
    one, two = (sg.explain(model, rows, samples=2, n_jobs=n).effects for n in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


def test_of_many_classes_each_rows_own_answer_is_explained():
    declared = pd.Categorical(y, ["unused", "small", "medium", "large"])
    model = sg.C45Classifier().fit(X, declared)
    found = sg.explain(model, NEW)
    assert list(found.explained_class) == list(model.predict(NEW))
    total = found.effects.sum(axis=1) + found.baseline
    np.testing.assert_allclose(total, model.predict_proba(NEW).max(axis=1))


def test_the_baseline_is_near_the_mean_over_all_training_rows():
    model = sg.C45Classifier().fit(X, y == "large")
    assert sg.explain(model, NEW).baseline[0] == pytest.approx((y == "large").mean(), abs=0.02)


@pytest.mark.parametrize("spread", [0, 1, 500])
def test_effects_on_scores_become_effects_on_probabilities(spread):
    random = np.random.default_rng(0)
    values, baseline = random.normal(0, spread, (9, 5, 3)), random.normal(size=3)
    values[:, 0] = values[:, 0, :1]  # It raises every class alike.
    effects, usual = as_probabilities(values, baseline)
    expected = softmax(baseline + values.sum(axis=1), axis=1)
    np.testing.assert_allclose(usual + effects.sum(axis=1), expected, atol=1e-12)
    np.testing.assert_allclose(effects[:, 0], 0, atol=1e-12)


def test_a_model_without_a_profile_takes_a_reference():
    model = sg.C45Classifier().fit(X, y)
    model._keep_of_rows("rows")
    expected, model.profile_ = sg.explain(model, NEW).effects, None
    with pytest.raises(sg.OptionError, match="--reference"):
        sg.explain(model, NEW)
    pd.testing.assert_frame_equal(sg.explain(model, NEW, reference=X).effects, expected)


@pytest.mark.parametrize("as_given", [pd.DataFrame, np.asarray])
def test_another_librarys_model(as_given):
    table = as_given(X[["size", "noise"]].fillna(10))
    model = LogisticRegression().fit(table, X["size"] > 10)
    with pytest.raises(sg.OptionError, match="reference"):
        sg.explain(model, table)
    found = sg.explain(model, table[:5], reference=table)
    total = found.effects.sum(axis=1) + found.baseline
    np.testing.assert_allclose(total, model.predict_proba(table[:5])[:, 1])
    assert found.reasons(1)["reason 1"].str.startswith(f"{found.effects.columns[0]} is ").all()


def test_the_command_writes_every_rows_effects(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    model, rows = sg.train(*messy(300, 0), model="c45", output="m.sg").model, messy(30, 1)[0]
    rows.assign(outcome=None).to_csv("new.csv", index=False)
    assert run(["explain", "m.sg", "new.csv", "-o", "effects.csv", "--keep", "id"]) == 0
    assert capsys.readouterr().out.startswith("note moves the probability of 'leaves' most")
    assert run(["explain", "m.sg", "new.csv"]) == 0
    written = pd.read_csv("effects.csv")
    assert list(written["id"]) == list(rows["id"]) and set(written["class"]) == {"leaves"}
    np.testing.assert_allclose(written["effect(note)"], sg.explain(model, rows).effects["note"])


def test_a_columns_effect_is_drawn_against_its_values():
    rows = messy(60, 1)[0]
    found = sg.explain(sg.train(*messy(300, 0), model="logistic").model, rows)
    dots = plots.column_effect(found, "size", ax=Figure().subplots()).collections[0].get_offsets()
    expected = pd.concat([rows["size"], found.effects["size"]], axis=1).dropna()
    np.testing.assert_allclose(sorted(dots.tolist()), sorted(expected.to_numpy().tolist()))
    ax = plots.column_effect(found, "colour", ax=Figure().subplots())
    assert {x.get_text() for x in ax.get_yticklabels()} == {"red", "green", "blue", "(missing)"}
    assert "The effect of note" in found.to_html()
    with pytest.raises(sg.DataError, match="Did you mean 'size'"):
        plots.column_effect(found, "sise")


def test_feature_importances_of_auto():
    table = X[["noise", "size"]][:80].assign(id=[f"k{i}" for i in range(80)])
    model = sg.AutoClassifier(cv=2).fit(table, table["size"] > 10)
    noise, size, identifier = model.feature_importances_
    assert size > 0.8 and identifier == 0 and noise + size == pytest.approx(1)
    ax = plots.importances(model, ax=Figure().subplots())
    assert ax.get_yticklabels()[0].get_text() == "size"
    assert not hasattr(sg.AutoClassifier(), "feature_importances_")


def test_a_wide_table_is_sampled_against_fewer_rows():
    table = np.random.default_rng(0).normal(size=(150, 400))
    model = sg.LogisticClassifier().fit(table, table[:, 7] > 0)
    voters = sg.VotingClassifier([model]).fit(table, table[:, 7] > 0)
    exact, sampled = (sg.explain(x, table[:1] + 3 * np.eye(400)[7]) for x in (model, voters))
    assert (len(exact.background), len(sampled.background)) == (100, 50)
    assert sampled.effects.to_numpy().argmax() == exact.effects.to_numpy().argmax() == 7
