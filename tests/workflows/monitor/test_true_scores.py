import numpy as np
import pandas as pd
import pytest
from monitoring_support import chance_of_late, loan_model, loans

import secondguess as sg
from secondguess.core.estimators.profile import MAX_ROWS
from secondguess.runtime.parallel import random_generator


def month(n_rows=2000, seed=1, **changes):
    """Its outcomes follow the true rule, whatever has changed."""
    rows = loans(n_rows, seed, start=3000).assign(**changes)
    is_late = np.random.default_rng(seed + 99).random(n_rows) < chance_of_late(rows)
    return rows.assign(late=np.where(is_late, "yes", "no"))


def flipped(rows, share):
    other = rows["late"].map({"yes": "no", "no": "yes"})
    return rows.assign(late=other.where(rows.index % round(1 / share) == 0, rows["late"]))


def finding(watched):
    return watched._document().finding


def test_the_true_scores_are_those_of_evaluate():
    watched, scores = sg.monitor(loan_model(), month()), sg.evaluate(loan_model(), month()).scores
    assert (watched.alarm, watched.next_step, watched.n_labelled) == (False, None, 2000)
    for name in ("accuracy", "log_loss"):
        assert watched.true_scores[name] == pytest.approx(scores[name])
    shares = month()["late"].value_counts(normalize=True).tolist()
    assert watched.true_scores["base_rate"] in shares


def test_a_fall_in_the_score_calls_for_a_correction():
    watched = sg.monitor(loan_model(), flipped(month(), 0.1))
    assert watched.next_step == "correct" and not watched.changed
    assert "accuracy has fallen" in finding(watched)
    assert finding(watched).endswith("correct the model with these labels.")
    assert not sg.monitor(loan_model(), flipped(month(), 0.1), accept="score").alarm


def test_a_better_score_is_no_alarm():
    rows = month().assign(late=lambda rows: loan_model().predict(rows.drop(columns="late")))
    watched = sg.monitor(loan_model(), rows)
    assert watched.true_scores["accuracy"] == 1 and not watched.alarm


def test_a_moved_mean_raises_the_alarm_for_numbers():
    def table(seed, shift=0):
        x, noise = np.random.default_rng(seed).normal(size=(2, 2000))
        return pd.DataFrame({"x": x, "cost": x + 3 * noise + shift})

    model = sg.train(table(0), "cost", model="linear", n_jobs=1).model
    assert not sg.monitor(model, table(1)).alarm
    assert "the mean cost has risen" in finding(sg.monitor(model, table(1, 0.6)))


def test_labels_clear_a_shift_that_does_no_harm_but_never_a_fault():
    rows = month(income=lambda rows: rows["income"] + 8, mood=lambda rows: rows["mood"] + 0.4)
    assert sg.monitor(loan_model(), rows.drop(columns="late")).next_step == "label"
    assert sg.monitor(loan_model(), rows.assign(late=rows["late"][:40])).next_step == "label"
    watched = sg.monitor(loan_model(), rows)
    assert not watched.alarm and "the labels show that the score holds" in finding(watched)
    broken = sg.monitor(loan_model(), rows.assign(income=rows["income"] * 100))
    assert broken.next_step == "mend" and finding(broken).endswith("'income' comes from.")


def test_labels_for_approved_loans_alone_are_judged_by_like_rows():
    rows = month(4000)
    is_approved = loan_model().predict_proba(rows.drop(columns="late"))[:, 1] < 0.45
    watched = sg.monitor(loan_model(), rows.assign(late=rows["late"][is_approved]))
    assert not watched.alarm and "unlike the rest" in str(watched).replace("\n", " ")
    worse = flipped(rows, 0.15).assign(late=lambda rows: rows["late"][is_approved])
    assert sg.monitor(loan_model(), worse).alarm


def test_an_accepted_shift_brings_its_base_rate_with_it():
    rows = month(mood=lambda rows: rows["mood"] + 0.6)
    assert sg.monitor(loan_model(), rows).alarm
    assert not sg.monitor(loan_model(), rows, accept="mood").alarm
    assert sg.monitor(loan_model(), flipped(rows, 0.15), accept="mood").next_step == "correct"


def test_every_label_of_a_long_file_is_used(monkeypatch):
    monkeypatch.setattr("secondguess.workflows.monitor.sampling.MAX_SAMPLED", 300)
    rows = month()
    labels = rows[["visit", "late"]][::10]
    watched = sg.monitor(loan_model(), rows.drop(columns="late"), labels=labels, on="visit")
    assert watched.n_labelled == 200
    assert (
        watched.true_scores["accuracy"] == sg.evaluate(loan_model(), rows[::10]).scores["accuracy"]
    )


def test_a_fall_shows_in_its_period():
    rows = month(2100)
    rows = pd.concat([rows[:1400], flipped(rows[1400:], 0.25)])
    periods = sg.monitor(loan_model(), rows, time="day").periods
    assert periods["alarm"].iloc[-3:].any() and not periods["alarm"].iloc[:6].any()
    assert periods["true_accuracy"].iloc[-3:].mean() < periods["true_accuracy"].iloc[:6].min()


def test_placeholders_for_the_target_do_not_stop_a_run(caplog):
    assert sg.monitor(loan_model(), month(200).assign(late="pending")).n_labelled == 0
    assert "labels are not used" in caplog.text


def policies(seed, rate=1, years=(0.1, 1), n_rows=2000):
    random = np.random.default_rng(seed)
    age, years = random.uniform(18, 80, n_rows), random.uniform(*years, n_rows)
    n_claims = random.poisson(rate * years * np.exp(-0.02 * age))
    return pd.DataFrame({"age": age, "years": years, "cost": random.gamma(2 * n_claims, 500)})


def claims_model(rows):
    return sg.train(rows, "cost", loss="tweedie", exposure="years", model="linear", n_jobs=1).model


def test_the_luck_of_a_profiles_sample_is_no_alarm_under_other_exposures():
    rows = policies(0, n_rows=10_000)
    # The profile will draw rows whose claims are all small.
    drawn = np.sort(random_generator(0).choice(len(rows), MAX_ROWS, replace=False))
    is_drawn, is_large = rows.index.isin(drawn), (rows["cost"] > 2000).to_numpy()
    large, others = np.flatnonzero(is_drawn & is_large), np.flatnonzero(~is_drawn & ~is_large)
    rows.iloc[[*large, *others[: len(large)]]] = rows.iloc[
        [*others[: len(large)], *large]
    ].to_numpy()
    model = claims_model(rows)
    assert model.profile_.y.max() <= 2000
    watched = sg.monitor(model, policies(1, years=(0.7, 1), n_rows=6000), accept="years")
    assert watched.changed == ["years"] and not watched.alarm
    assert sg.monitor(model, policies(1, 1.5, (0.7, 1), 6000), accept=["years", "base_rate"]).alarm


def test_a_few_claims_of_a_like_exposure_promise_no_deviance():
    model = claims_model(policies(0, years=(0.01, 1)))
    watched = sg.monitor(model, policies(1, years=(0.03, 0.08)))
    assert "too few rows of a like exposure" in " ".join(str(watched).split())


def test_a_profile_keeps_the_predictions_of_rare_large_claims():
    rows = policies(0, 0.1).assign(cost=lambda x: 9 * x["cost"])
    profile = claims_model(rows).profile_
    assert profile.held_out[profile.y > 0].max() < 1.05 * profile.held_out[profile.y == 0].max()


def test_a_model_of_claims_is_judged_by_its_own_deviance():
    model = claims_model(policies(0))
    deviance = sg.evaluate(model, policies(1)).scores["tweedie_deviance"]
    watched = sg.monitor(model, policies(1), loss="tweedie")  # With the model's own power.
    assert watched.true_scores.keys() == {"tweedie_deviance", "base_rate"} and not watched.alarm
    assert watched.true_scores["tweedie_deviance"] == pytest.approx(deviance)
    assert "Tweedie deviance has risen" in finding(sg.monitor(model, policies(1, rate=2)))


def test_alarms_are_rare_without_a_change_and_usual_after_a_fall_of_five_points():
    months = [month(seed=seed) for seed in range(10, 30)]
    watched = [sg.monitor(loan_model(), rows) for rows in months]
    assert sum(x.alarm for x in watched) <= 1
    # Flipping a share of the outcomes takes that share of the lead over a coin, twice.
    share = 0.05 / (2 * np.mean([x.true_scores["accuracy"] for x in watched]) - 1)
    assert sum(sg.monitor(loan_model(), flipped(rows, share)).alarm for rows in months[:10]) >= 9


def test_numbers_that_a_season_could_have_scaled_are_no_fault():
    watched = sg.monitor(loan_model(), month(income=lambda x: x["income"] / 2).drop(columns="late"))
    assert (watched.to_frame()["kind"][0], watched.next_step) == ("unit", "label")
