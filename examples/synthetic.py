"""Synthetic customers, loans and requests, for the other examples. No row is a real person's."""

import numpy as np
import pandas as pd
from scipy.special import expit


def churn_table(n_rows: int, seed: int = 0, rival: bool = False) -> pd.DataFrame:
    """Categories, numbers, missing values and an ID. The last column says who left.

    With a ``rival``, the world has changed: it wins over fibre customers who pay over 80 a month.
    """
    random = np.random.default_rng(seed)
    contract = random.choice(["monthly", "one year", "two years"], n_rows, p=[0.5, 0.25, 0.25])
    internet = random.choice(["fibre", "DSL", "none"], n_rows, p=[0.45, 0.35, 0.2])
    payment = random.choice(["card", "transfer", "cheque"], n_rows, p=[0.45, 0.35, 0.2])
    tenure = random.integers(1, 73, n_rows)
    charge = 20 + 50 * (internet == "fibre") + 25 * (internet == "DSL") + 20 * random.random(n_rows)
    calls = random.poisson(1.2, n_rows)
    risk = -2.2 + 3 * (contract == "monthly") - 0.08 * tenure + 0.03 * (charge - 60) + 0.7 * calls
    # An exception to the trend, which a linear model cannot express: loyal DSL users leave.
    risk += 8 * ((internet == "DSL") & (tenure > 60))
    risk += 5 * rival * ((internet == "fibre") & (charge > 80))
    return pd.DataFrame(
        {
            "customer id": [f"C{seed}-{number:06}" for number in range(n_rows)],
            "contract": contract,
            "internet": internet,
            "payment": pd.Series(payment).mask(random.random(n_rows) < 0.04),
            "tenure": tenure,
            "monthly charge": pd.Series(charge.round(2)).mask(random.random(n_rows) < 0.03),
            "support calls": calls,
            "churn": np.where(random.random(n_rows) < expit(risk), "yes", "no"),
        }
    )


def loan_table(n_rows: int, seed: int = 0, first_month: str = "2022-01-01") -> pd.DataFrame:
    """Two years of applications, as a lender keeps them. The last column says who defaulted."""
    random = np.random.default_rng(seed)
    income = random.lognormal(10.5, 0.45, n_rows)
    amount = np.round(income * random.uniform(0.1, 0.6, n_rows), -2)
    grade = random.choice(5, n_rows, p=[0.2, 0.3, 0.25, 0.15, 0.1])
    late = random.poisson(0.2 + 0.15 * grade)
    recently_late = random.binomial(late, 0.4)
    employed, age = random.exponential(6, n_rows).round(1), random.integers(20, 70, n_rows)
    purpose = random.choice(["car", "home", "debts", "business"], n_rows)
    risk = -4 + 4 * amount / income + 0.35 * grade + 0.3 * late + 0.6 * recently_late
    risk += 0.8 * (employed < 1) + 0.6 * (purpose == "business") - 0.01 * (age - 45)
    days = pd.to_timedelta(np.sort(random.integers(0, 730, n_rows)), "D")
    return pd.DataFrame(
        {
            "loan id": [f"L{seed}-{number:06}" for number in range(n_rows)],
            "applied": pd.Timestamp(first_month) + days,
            "sex": random.choice(["female", "male"], n_rows),
            "age": age,
            "income": pd.Series(income.round(-2)).mask(random.random(n_rows) < 0.05),
            "amount": amount,
            "purpose": purpose,
            "years employed": employed,
            "grade": np.array(list("ABCDE"))[grade],
            "late in 6 months": recently_late,
            "late in 2 years": late,
            "default": np.where(random.random(n_rows) < expit(risk), "yes", "no"),
        }
    )


_REQUESTS = {
    "cards": ["my card was declined", "the new card has not arrived", "I have lost my card",
              "my PIN is blocked", "contactless stopped working"],
    "transfers": ["my transfer is still pending", "I sent money to the wrong account",
                  "a payment from abroad has not arrived", "please cancel my standing order"],
    "loans": ["what is the interest rate", "can I repay early", "my loan was declined",
              "I would like a mortgage", "I missed an instalment"],
    "fraud": ["I do not recognise this payment", "someone has used my card",
              "a caller asked for my PIN", "money was taken from my account"],
}  # fmt: skip
_NEW_REQUESTS = ["how do I buy bitcoin", "my crypto wallet is empty", "can I sell my bitcoin"]
_OPENINGS = ["", "Hello, ", "Hi there, ", "Good morning, ", "Sorry, but ", "Urgent: "]
_ENDINGS = [".", ". Please help!", ". Thanks.", ". What should I do?", ", and I need an answer."]


def request_table(n_rows: int, seed: int = 0, crypto: bool = False) -> pd.DataFrame:
    """Messages to a bank, with slips of typing, and the team that dealt with each.

    With ``crypto``, a fifth are for a new team.
    """
    random = np.random.default_rng(seed)
    requests = _REQUESTS | ({"crypto": _NEW_REQUESTS} if crypto else {})
    teams, messages = random.choice(list(requests), n_rows), []
    for team in teams:
        text = "".join(random.choice(part) for part in (_OPENINGS, requests[team], _ENDINGS))
        slip = random.integers(2 * len(text))
        messages.append(text[:slip] + text[slip + 1 :])
    is_misfiled = random.random(n_rows) < 0.03
    return pd.DataFrame(
        {
            "request": [f"R{seed}-{number:05}" for number in range(n_rows)],
            "message": messages,
            "channel": random.choice(["app", "mail", "chat"], n_rows),
            "team": np.where(is_misfiled, random.permutation(teams), teams),
        }
    )
