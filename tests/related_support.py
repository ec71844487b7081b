"""A small shop, in which those who paid lately are the ones who buy again."""

from functools import cache

import numpy as np
import pandas as pd

import secondguess as sg

START = pd.Timestamp("2024-01-01")


def days(numbers):
    return START + pd.to_timedelta(numbers, "D")


@cache
def tables(n_customers=160, seed=0):
    """The rows, of four dates a customer; and payments, shops and customers."""
    random = np.random.default_rng(seed)
    ids, pace = np.arange(1, n_customers + 1), random.gamma(1.5, 8, n_customers)
    payer = np.repeat(ids, random.poisson(pace))
    payments = pd.DataFrame(
        {
            "customer": payer,
            "paid at": START + pd.to_timedelta(random.integers(0, 240 * 1440, len(payer)), "min"),
            "amount": random.lognormal(3, 0.7, len(payer)).round(2),
            "shop": random.choice(["007", "7", "café"], len(payer)),
        }
    )
    shops = pd.DataFrame({"shop": ["007", "7", "café"], "kind": ["web", "web", "it's"]})
    customers = pd.DataFrame({"id": ids, "plan": random.choice(["free", "paid"], n_customers)})
    rows = pd.DataFrame(
        {"customer": np.tile(ids, 4), "as of": days(np.repeat([90, 130, 170, 210], n_customers))}
    )
    pairs = rows.reset_index().merge(payments)
    ago = pairs["as of"] - pairs["paid at"]
    is_recent = (ago > pd.Timedelta(0)) & (ago < pd.Timedelta(days=60))
    score = np.bincount(pairs["index"], is_recent, len(rows)).clip(0, 6) - 3
    score += 3 * (np.tile(customers["plan"], 4) == "paid") - 1.5 + random.normal(0, 1, len(rows))
    rows["age"] = np.tile(random.integers(18, 80, n_customers), 4)
    rows["buys"] = np.where(score > 0, "yes", "no")
    return rows, {"payments": payments, "shops": shops, "customers": customers}


def links(payments, shops, customers):
    onward = {"shops": sg.Related(shops, on="shop")}
    return {
        "payments": sg.Related(payments, on="customer", time="paid at", related=onward),
        "customers": sg.Related(customers, on={"customer": "id"}),
    }


def shop(n_customers=160, seed=0, **changed):
    rows, others = tables(n_customers, seed)
    return rows.copy(), links(**others | changed)


def train(rows, related, **options):
    options = {"time": "as of", "model": "logistic", "n_jobs": 1} | options
    return sg.train(rows, "buys", related=related, **options)


@cache
def trained():
    """On the first three dates."""
    rows, related = shop()
    return train(rows[rows["as of"] < days(200)], related)


def latest():
    rows, _ = shop()
    return rows[rows["as of"] > days(200)].reset_index(drop=True)
