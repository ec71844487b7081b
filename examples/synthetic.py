"""A synthetic table of customers, for the other examples. No row describes a real person."""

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
