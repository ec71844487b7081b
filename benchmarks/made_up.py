"""Made-up tables whose rows come in groups."""

import numpy as np
import pandas as pd


def panel(n_customers: int, seed: int, n_months: int = 8) -> pd.DataFrame:
    """A row for each customer and month. Whether a customer defaults is partly their own luck."""
    random = np.random.default_rng(seed)
    traits = random.normal(size=(n_customers, 4))
    risk = (
        1.2 * traits[:, 0] - traits[:, 1] + 0.5 * traits[:, 2] + random.logistic(size=n_customers)
    )
    customer = np.repeat(np.arange(n_customers), n_months)
    noise = random.normal(size=(len(customer), 3))
    return pd.DataFrame(
        {
            "customer": [f"C{seed}-{number:05}" for number in customer],
            "debt": (20 + 5 * traits[customer, 0] + 0.3 * noise[:, 0]).round(2),
            "income": (50 + 10 * traits[customer, 1]).round(1),
            "spending": (30 + 4 * traits[customer, 2] + 2 * noise[:, 1]).round(2),
            "age": (45 + 10 * traits[customer, 3]).round(),
            "logins": (10 + 3 * noise[:, 2]).round(),
            "default": np.where(risk[customer] > 0, "yes", "no"),
        }
    )
