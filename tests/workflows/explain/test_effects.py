import numpy as np
import pandas as pd
import pytest
from brute_force import shapley_values
from matplotlib.figure import Figure
from scipy.special import logit, softmax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression
from support import mixed_table

import secondguess as sg
from secondguess import plots
from secondguess.cli.main import run
from secondguess.core.effects.shapley import as_probabilities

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


class Formula(RegressorMixin, BaseEstimator):
    """It counts the rows that it is asked about."""

    n_rows = 0

    def __init__(self, formula=None):
        self.formula = formula

    def fit(self, X, y=None):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        Formula.n_rows += len(X)
        return self.formula(np.asarray(X))


def explained(formula, rows, background):
    Formula.n_rows = 0
    found = sg.explain(Formula(formula).fit(background), rows, reference=background, n_jobs=1)
    return found.effects.to_numpy(), found.errors.to_numpy(), found.baseline


def test_columns_that_share_steps_get_their_own_effects():
    cells, weights = np.random.default_rng(0).normal(size=(110, 120)), 2 / np.arange(1, 121)
    rows, background = cells[:10], cells[10:]

    def formula(x):
        return np.abs(x - 1) @ weights + x[:, 3] * x[:, 70]

    truth = (np.abs(rows - 1) - np.abs(background - 1).mean(axis=0)) * weights
    for one, other in [(3, 70), (70, 3)]:
        ours, theirs = rows[:, None], background
        pair = (ours[..., one] - theirs[:, one]) * (ours[..., other] + theirs[:, other]) / 2
        truth[:, one] += pair.mean(axis=1)
    effects, errors, baseline = explained(formula, rows, background)
    misses = np.abs(effects - truth)
    assert misses.sum() < 0.1 * np.abs(truth).sum() and (misses <= errors).mean() > 0.9
    np.testing.assert_allclose(effects.sum(axis=1) + baseline, formula(rows))


def test_a_rows_effects_in_a_wide_table_depend_on_no_other_row():
    cells = np.random.default_rng(0).normal(size=(300, 50)).round(1)
    cells[::7, ::3] = np.nan
    model = sg.make_model("aode").fit(cells, np.nansum(cells[:, :9], axis=1) > 0)
    together, alone = (sg.explain(model, x).effects.to_numpy() for x in (cells[:9], cells[7:8]))
    np.testing.assert_array_equal(together[7:8], alone)


@pytest.mark.parametrize("cell", [1.25, 40])
def test_a_column_that_matters_only_in_this_row_is_found_among_many(cell):
    """The probes of the background see nothing of it, whether it is in their range or beyond."""
    cells = np.random.default_rng(0).normal(size=(101, 300))
    cells[0, 217] = cell
    effects, _, _ = explained(lambda x: x[:, 0] + 9 * (x[:, 217] == cell), cells[:1], cells[1:])
    assert effects[0, 217] == pytest.approx(9, rel=0.2)


def test_ten_times_the_columns_take_no_more_predictions():
    counts = []
    for n_columns in (50, 500):
        cells = np.random.default_rng(0).normal(size=(110, n_columns))
        explained(lambda x: x.sum(axis=1), cells[:10], cells[10:])
        counts.append(Formula.n_rows)
    assert counts[1] < 1.1 * counts[0]
