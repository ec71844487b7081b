"""A made-up shop's database, and the links between its tables. No row describes a real person.

It writes shop.db and links.toml in the current folder. Then score the customers:

    secondguess train shop.db#past --target leaves --related links.toml
    secondguess predict model.sg shop.db#today --related links.toml \
        --keep customer --rank --reasons 2 -o shop.db#scores
"""

import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

LINKS = """\
time = "as of"

[related.orders]
table = "shop.db#orders"
on = "customer"
time = "placed"

[related.orders.related.product]
table = "shop.db#products"
on = "product"

[related.customer]
table = "shop.db#customers"
on = { customer = "id" }
"""
N_CUSTOMERS, TODAY = 1000, 720
random = np.random.default_rng(0)


def dates(days):
    return pd.Timestamp("2023-01-01") + pd.to_timedelta(np.round(np.multiply(days, 1440)), "min")


products = pd.DataFrame(
    {"product": range(12), "aisle": ["coffee", "tea", "gifts"] * 4, "price": range(4, 28, 2)}
)
plan = random.choice(["basic", "club"], N_CUSTOMERS, p=[0.7, 0.3])
customers = pd.DataFrame({"id": range(N_CUSTOMERS), "plan": plan})

# Each customer orders at a pace of their own, until they drift away. Buyers of gifts go soonest.
buys_gifts = random.random(N_CUSTOMERS) < 0.3
first = random.uniform(-300, 650, N_CUSTOMERS)
stay = random.exponential(np.where(buys_gifts, 150, 600) * np.where(plan == "club", 2, 1))
who = np.repeat(customers["id"], random.poisson(stay * random.gamma(4, 0.02, N_CUSTOMERS)))
day = first[who] + stay[who] * random.random(len(who))
aisle = np.where(buys_gifts[who], 2, random.integers(0, 2, len(who)))
orders = pd.DataFrame(
    {
        "customer": who,
        "placed": dates(day),
        "product": aisle + 3 * random.integers(0, 4, len(who)),
        "quantity": 1 + random.poisson(1, len(who)),
    }
)[(day >= 0) & (day < TODAY)].sort_values("placed")


def ordering(start, end):
    return orders["customer"][orders["placed"].between(dates(start), dates(end), "left")].unique()


def active(day):
    return pd.DataFrame({"customer": np.sort(ordering(day - 90, day)), "as of": dates(day)})


def with_outcome(day):
    """A customer leaves if they order nothing in the next 60 days."""
    rows = active(day)
    return rows.assign(leaves=np.where(rows["customer"].isin(ordering(day, day + 60)), "no", "yes"))


past = pd.concat(map(with_outcome, range(240, TODAY, 60)))
tables = {"customers": customers, "products": products, "orders": orders, "past": past}
with closing(sqlite3.connect("shop.db")) as shop:
    for name, table in (tables | {"today": active(TODAY)}).items():
        table.to_sql(name, shop, index=False, if_exists="replace")
Path("links.toml").write_text(LINKS)
print(f"shop.db has {len(orders):,} orders, and {len(past):,} past outcomes.")
