import numpy as np
import pandas as pd
import pytest
from monitoring_support import later, loan_model, loans, scored
from scipy.stats import chi2_contingency
from support import SHARED, needs_shared

import secondguess as sg
from secondguess.workflows.monitor.evidence import Evidence

FAULTS = {
    "cents": ("income", "unit", lambda x: x * 100),
    "some in cents": ("income", "unit", lambda x: x.mask(x.index % 2 == 0, x * 100)),
    "negated": ("income", "sign", lambda x: -x),
    "negated symmetric": ("mood", "sign", lambda x: -x),
    "renamed": ("plan", "new categories", lambda x: x.replace("basic", "starter")),
    "swapped with other rows": ("mood", "relation", lambda x: x.to_numpy()[::-1]),
    "lost": ("income", "missing values", lambda x: x.mask(x.index % 2 == 0)),
    "stuck": ("income", "distribution", lambda x: x * 0 + 55),
}


def watch(way, new, **options):
    if way == "model":
        return sg.monitor(loan_model(), new, **options)
    old = scored(loans(3000))
    return sg.monitor(None, scored(new), "late", reference=old, probabilities="p(yes)", **options)


@pytest.mark.parametrize("way", ["model", "answers"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_before_a_grosser_change_that_does_no_harm(way, fault):
    column, kind, plant = FAULTS[fault]
    new = later(300)
    found = watch(way, new.assign(**{column: plant(new[column]), "noise": new["noise"] + 2}))
    assert found.alarm
    assert found.changed == [column, "noise"]
    assert found.to_frame()["kind"][0] == kind
    assert "accuracy" not in found.scores and found.unvouched_share > 0.25


def test_unchanged_rows_with_later_dates_and_counters_raise_no_alarm():
    runs = [watch("model", later(200, seed)) for seed in range(1, 21)]
    assert not any(run.alarm for run in runs)
    assert sum(bool(run.changed) for run in runs) <= 1
    assert "'day', 'visit'" in str(runs[0]) or "'visit', 'day'" in str(runs[0])


@pytest.mark.parametrize("way", ["model", "answers"])
def test_a_column_that_the_model_ignores_is_listed_without_an_alarm(way):
    new = later(1000)
    found = watch(way, new.assign(noise=new["noise"] + 2))
    assert (found.alarm, found.changed) == (False, ["noise"])
    assert found.scores


def test_a_trifle_in_many_rows_is_no_alarm():
    new = later(120_000).assign(day=pd.Timestamp("2024-06-01"), visit=3001)
    found = watch("model", new.assign(income=new["income"] * 1.02))
    assert (found.alarm, found.n_rows) == (False, 120_000)


def test_rows_drawn_again_and_again_count_as_few():
    assert not watch("model", later(150).sample(5000, replace=True, random_state=0)).changed
    assert watch("model", later(150).iloc[[0] * 500]).alarm


def test_harm_is_the_squared_movement_as_a_share_of_the_variance():
    new, model = later(4000), loan_model()
    broken = new.assign(income=new["income"] / 100)
    before, after = (model.predict_proba(rows)[:, 1] for rows in (new, broken))
    expected = np.mean((after - before) ** 2) / before.var()
    assert watch("model", broken).to_frame()["harm"][0] == pytest.approx(expected, rel=0.2)


def test_one_gross_change_does_not_hide_another():
    new = later(1000).replace({"plan": {"basic": "starter"}})
    alone, beside = (watch("model", x).to_frame() for x in (new, new.eval("income = income * 100")))
    harms = [frame.set_index("column")["harm"]["plan"] for frame in (alone, beside)]
    assert harms[1] == pytest.approx(harms[0], rel=0.3)


def test_a_change_that_no_correlation_shows_is_found():
    def rows(seed, is_ring):
        x, y = np.random.default_rng(seed).uniform(0, 2 * np.pi, (2, 2000))
        table = pd.DataFrame({"x": np.cos(x), "y": np.sin(x if is_ring else y)})
        return table.assign(risk=(2 + table["x"] + table["y"]) / 4)

    found = sg.monitor(None, rows(1, False), reference=rows(0, True), probabilities="risk")
    assert found.alarm and set(found.to_frame()["kind"]) == {"relation"}


def test_a_shift_into_larger_values_is_not_taken_for_a_counter():
    table = loans(4000).assign(income=lambda x: x["income"].round()).drop(columns=["day", "visit"])
    old, new = (scored(table[side]) for side in (table["income"] < 60, table["income"] >= 60))
    found = sg.monitor(
        None, new, "late", reference=old.sort_values("income"), probabilities="p(yes)"
    )
    assert (found.alarm, found.changed[0], found.scores) == (True, "income", {})


def test_answers_that_change_alone_raise_the_alarm():
    old, new = scored(loans(1000)), scored(later(1000))
    new["p(yes)"] /= 2
    found = sg.monitor(None, new, "late", reference=old, probabilities="p(yes)")
    assert (found.alarm, found.changed, found.scores) == (True, [], {})


def test_new_groups_are_no_change():
    def patients(n_patients, seed):
        rows = loans(n_patients, seed).drop(columns=["day", "visit"]).rename_axis("patient")
        rows = rows.loc[rows.index.repeat(20)].reset_index()
        return rows.assign(noise=np.random.default_rng(seed).normal(size=len(rows)))

    model = sg.train(patients(100, 0), "late", groups="patient", model="logistic").model
    new = patients(30, 1)
    assert not sg.monitor(model, new).alarm
    assert sg.monitor(model, new.assign(income=new["income"] * 100)).changed == ["income"]


def test_shares_are_tested_as_scipy_does():
    p_value = chi2_contingency([[30, 970], [14, 186]], lambda_="log-likelihood").pvalue
    for level, expected in [(p_value * 1.01, True), (p_value * 0.99, False)]:
        assert Evidence(1000, 200, level).differ(np.array([0.03]), np.array([0.07])) == [expected]


@needs_shared
@pytest.mark.parametrize(
    ("case", "first"), [("weather-broken-sensor", ["Humidity3pm"]), ("flights-unchanged", [])]
)
def test_deployed_models(case, first):
    table = pd.read_csv(SHARED / "data" / "deployed" / f"{case}.csv.gz")
    old, new = (table[table["part"] == part] for part in ("reference", "test"))
    columns = [name for name in table if name.startswith("p(")]
    found = sg.monitor(None, new.drop(columns="target"), reference=old, probabilities=columns)
    assert (found.alarm, found.changed[:1]) == (bool(first), first)
    true = np.mean(new[columns].idxmax(axis=1).str[2:-1] == new["target"])
    assert found.scores.get("accuracy") == (None if first else pytest.approx(true, abs=0.03))
