"""Audits of weighted rows, and of claims."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import secondguess as sg


def customers(seed, fault=0.0, n_rows=4000):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"x": random.normal(size=n_rows), "area": random.choice([*"ABCD"], n_rows)})
    chances = expit(2 * X["x"] - 1 + fault * (X["area"] == "C"))
    y = np.where(random.random(n_rows) < chances, "yes", "no")
    return X.assign(said=expit(2 * X["x"] - 1), y=y, w=random.lognormal(0, 0.7, n_rows))


def audit_of(table, **options):
    return sg.audit(None, table, "y", probabilities={"yes": "said"}, positive="yes", **options)


def blind_spots(audit):
    return audit.segments.query("kind == 'blind spot'")


def test_the_figures_are_weighted(tmp_path):
    table = customers(0, fault=2)
    found = audit_of(table, sample_weight="w", save_segments=tmp_path / "segments.json")
    wrong = (table["said"] > 0.5) != (table["y"] == "yes")
    assert found.error_rate == pytest.approx(np.average(wrong, weights=table["w"]))
    first, inside = found.segments.iloc[0], table.index.isin(found.rows_in(0))
    assert first["segment"].startswith("area = C")
    assert first["rows"] == inside.sum()
    assert first["weight"] == pytest.approx(table["w"][inside].sum())
    assert first["errors"] == pytest.approx(table["w"][inside & wrong].sum())
    for fault, status in [(2, "still a blind spot"), (0, "mended")]:
        later = audit_of(
            customers(1, fault), sample_weight="w", segments=tmp_path / "segments.json"
        )
        assert later.remeasured["status"][0] == status


def test_the_scale_of_the_weights_is_no_evidence():
    table, columns = customers(2, fault=2).drop(columns="w"), ["error_rate", "low", "high", "p"]
    plain, heavy = (audit_of(table, sample_weight=np.full(len(table), x)) for x in (1, 1000))
    assert len(plain.segments)
    assert heavy.segments[columns].to_numpy() == pytest.approx(plain.segments[columns].to_numpy())


def test_weights_undo_a_sample_that_favoured_some_mistakes():
    table = customers(3, n_rows=16_000)
    is_rare = (table["area"] == "C") & (table["y"] == "no")
    sample = table.assign(w=np.where(is_rare, 6.0, 1))[~is_rare | (table.index % 6 == 0)]
    assert "area = C" in blind_spots(audit_of(sample, drop="w"))["segment"].iloc[0]
    assert blind_spots(audit_of(sample, sample_weight="w")).empty


def test_rows_of_no_weight_are_left_out():
    table = customers(4, fault=2)
    found = audit_of(table.assign(w=1.0 * (table["area"] != "C")), sample_weight="w")
    assert blind_spots(found).empty


def policies(seed, factor, n_rows=20_000):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"age": random.integers(18, 80, n_rows), "area": random.choice([*"ABCDE"], n_rows)}
    )
    years, rates = random.uniform(0.02, 1, n_rows), 0.15 * np.exp(-0.015 * (X["age"] - 45))
    claims = random.poisson(years * rates * np.where(X["area"] == "C", factor, 1))
    return X.assign(years=years, said=1000 * rates * years, cost=random.gamma(claims, 1000))


def audit_of_claims(table, is_rate, **options):
    if is_rate:
        table = table.assign(**{x: table[x] / table["years"] for x in ("said", "cost")})
        options["sample_weight"] = "years"
    return sg.audit(None, table, "cost", predicted="said", loss="tweedie", **options)


@pytest.mark.parametrize("is_rate", [False, True])
@pytest.mark.parametrize(("factor", "mistake"), [(2, "too low"), (0.4, "too high")])
def test_a_mispriced_area_is_found_among_sparse_claims(factor, mistake, is_rate):
    found = audit_of_claims(policies(0, factor), is_rate)
    (segment,) = found.segments.itertuples()
    assert (segment.segment, segment.mistake, segment.measure) == ("area = C", mistake, "ratio")
    later = audit_of_claims(policies(1, 1), is_rate, segments=found)
    assert later.remeasured["status"].tolist() == ["mended"]


def test_the_interval_of_a_ratio_holds():
    found = [audit_of_claims(policies(seed, 0.4), False).segments.iloc[0] for seed in range(12)]
    assert sum(x["low"] < 0.4 < x["high"] < 1 for x in found) >= 10


@pytest.mark.parametrize("is_rate", [False, True])
def test_fair_prices_have_no_blind_spot(is_rate):
    assert sum(len(audit_of_claims(policies(x, 1), is_rate).segments) for x in range(10)) <= 1
