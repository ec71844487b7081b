"""A table that pulls against its constraints, and a search for rows that break them."""

import numpy as np
import pandas as pd

# No row has "fine" or "best".
GRADES = ["poor", "fair", "fine", "good", "great", "best"]
MONOTONE = {"income": -1, "debt": 1, "grade": GRADES, "opened": 1, "member": -1}
_EXTREMES = [0.0, 1e-300, 1e-9, 1e6, 1e30, 1e300, 1.7e308]


def wavy_table(seed, n_rows=400):
    """Each constrained column's true effect goes up and down. Gives the columns and a score."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "income": random.lognormal(1, 0.6, n_rows),
            "debt": random.lognormal(1, 0.6, n_rows),
            "age": random.normal(size=n_rows),
            "grade": random.choice(["poor", "fair", "good", "great"], n_rows),
            "town": random.choice([f"t{x}" for x in range(min(60, n_rows // 30))], n_rows),
            "member": random.random(n_rows) < 0.5,
            "opened": pd.Timestamp("2020")
            + pd.to_timedelta(random.integers(900, size=n_rows), "D"),
        }
    )
    score = np.log(X.debt / X.income) + np.sin(2 * X.income) + X.age * np.cos(X.debt)
    score += X.grade.map({"poor": 0, "fair": 1.5, "good": 0.5, "great": 2}) + X.member * X.age
    score += np.sin(X.opened.dt.month) + X.town.str[1:].astype(int) % 2
    for name in ("income", "age", "grade"):
        X.loc[random.random(n_rows) < 0.08, name] = np.nan
    return X, score + random.normal(0, 0.3, n_rows)


def _numbers(column):
    inside = np.linspace(column.min(), column.max(), 40)
    return np.sort([*inside, *_EXTREMES, *np.negative(_EXTREMES)])


def _rising_values(X, name, constraint):
    if isinstance(constraint, list):
        return constraint
    if X[name].dtype.kind == "M":
        return pd.to_datetime(["1700-01-01", *pd.date_range("2020", "2023", 30), "2250-01-01"])
    return [False, True] if X[name].dtype == bool else _numbers(X[name])


def strange_rows(X, seed, n_rows=40):
    """Real rows in which some cells are missing, extreme or never seen."""
    random, rows = np.random.default_rng(seed), X.sample(n_rows, random_state=seed)
    for name in X.select_dtypes(["float", "object", "string"]):
        odd = _numbers(X[name]) if X[name].dtype.kind == "f" else ["unheard of"]
        rows.loc[random.random(n_rows) < 0.15, name] = np.nan
        is_odd = random.random(n_rows) < 0.15
        rows.loc[is_odd, name] = random.choice(odd, is_odd.sum())
    return rows


def worst_violations(predict, X, monotone=MONOTONE, seed=0):
    """By column, the furthest that a row's prediction goes the wrong way, for its size."""
    rows, worst = strange_rows(X, seed), {}
    for name, constraint in monotone.items():
        values = _rising_values(X, name, constraint)
        swept = rows.iloc[np.arange(len(rows)).repeat(len(values))].reset_index(drop=True)
        swept[name] = np.tile(values, len(rows))
        curves = np.reshape(np.asarray(predict(swept), float), (len(rows), len(values)))
        assert np.isfinite(curves).all()
        curves = curves * (1 if isinstance(constraint, list) else constraint)
        falls = np.maximum.accumulate(curves, axis=1) - curves
        worst[name] = float((falls / np.maximum(np.abs(curves), 1)).max())
    return worst


def assert_monotone(predict, X, monotone=MONOTONE, rounding=1e-12):
    worst = worst_violations(predict, X, monotone)
    assert max(worst.values()) <= rounding, worst
