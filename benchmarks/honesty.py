"""The accuracy that ``train`` promises, beside the accuracy that new rows give.

    python -m benchmarks.honesty
    python -m benchmarks.honesty vowel panel --model forest
    python -m benchmarks.honesty warnings

"shuffled" is a model trained and scored as if every row stood alone. "unsaid" has no flag, and
"honest" the right one, or none for copies. Each fit is cached until the package's source changes.
"""

import argparse
import logging
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

import secondguess as sg
from benchmarks.caching import remembered, result_path, source_digest
from benchmarks.made_up import panel
from benchmarks.tables import FILES, large_table, name_of, table_file, uci_file

N_PARTS = 4


class Split(NamedTuple):
    """The target is the last column. ``options`` tell ``train`` how new rows will differ."""

    known: pd.DataFrame
    new: pd.DataFrame
    options: dict[str, Any]


def parts(table: pd.DataFrame, units: Any = None) -> Iterator[tuple[pd.DataFrame, pd.DataFrame]]:
    """Each quarter of the rows, or of the ``units`` that they belong to, is the new rows once."""
    codes = np.arange(len(table)) if units is None else pd.factorize(units)[0]
    for part in range(N_PARTS):
        yield table[codes % N_PARTS != part], table[codes % N_PARTS == part]


def doubled() -> Iterator[Split]:
    for known, new in parts(sg.read_table(uci_file("credit-g"))):
        yield Split(pd.concat([known, known]), new, {})


def oversampled() -> Iterator[Split]:
    for known, new in parts(sg.read_table(uci_file("credit-g"))):
        bad = known[known["class"] == "bad"]
        added = bad.sample(len(known) - 2 * len(bad), replace=True, random_state=0)
        yield Split(pd.concat([known, added]), new, {})


def wine() -> Iterator[Split]:
    table = sg.read_table(table_file("messy/winequality-white.csv"))
    for known, new in parts(table, pd.util.hash_pandas_object(table, index=False)):
        yield Split(known, new.drop_duplicates(), {})


def customers() -> Iterator[Split]:
    for seed in range(N_PARTS):
        yield Split(panel(600, seed), panel(5000, N_PARTS, n_months=1), {"groups": "customer"})


def vowel() -> Iterator[Split]:
    table = sg.read_table(uci_file("vowel")).drop(columns="Train or Test")
    for known, new in parts(table, table["Speaker Number"]):
        yield Split(known, new, {"groups": "Speaker Number"})


def vowel_as_published() -> Iterator[Split]:
    table = sg.read_table(uci_file("vowel"))
    is_known = table.pop("Train or Test") == "Train"
    yield Split(table[is_known], table[~is_known], {"groups": "Speaker Number"})


def snapshots() -> Iterator[Split]:
    """Churn is no purchase within some months. The new rows are of the first month by which every
    label is known.
    """
    for horizon in (1, 2, 3, 6):
        random = np.random.default_rng(horizon)
        traits = pd.DataFrame(random.normal(size=(600, 3)), columns=["age", "income", "tenure"])
        chances = expit(traits["income"].to_numpy()[:, None] / 2) * 1.4 / (horizon + 1)
        buys = random.random((600, 24)) < chances
        months = [
            traits.assign(
                customer_id=range(600),
                month=pd.Timestamp("2023") + pd.DateOffset(months=month),
                churn=~buys[:, month : month + horizon].any(axis=1),
            )
            for month in [*range(10), 9 + horizon]
        ]
        options = {"time": "month", "gap": f"{30 * horizon - 2}d"}
        yield Split(pd.concat(months[:-1], ignore_index=True), months[-1], options)


def bank() -> Iterator[Split]:
    table = pd.concat(large_table("bank"), axis=1)
    n_known = 4 * len(table) // 5
    yield Split(table[:n_known], table[n_known:], {"time": True})


CASES = {
    "doubled": doubled,
    "oversampled": oversampled,
    "wine": wine,
    "panel": customers,
    "vowel": vowel,
    "vowel-published": vowel_as_published,
    "snapshots": snapshots,
    "bank": bank,
}


def measure(split: Split, model: str, way: str) -> dict[str, Any]:
    known, target = split.known, split.known.columns[-1]
    # A group for each row keeps copies from being held together. Both fits see the same columns.
    blind = {"groups": np.arange(len(known)), "time": False, "drop": split.options.get("groups")}
    options = {"shuffled": blind, "unsaid": {}, "honest": split.options}[way]
    trained = sg.train(known, target, model=model, n_jobs=1, **options)
    truth = sg.evaluate(trained.model, split.new).scores
    low, high = trained.intervals["accuracy"]
    periods = trained.periods
    return {
        "promise": 100 * trained.scores["accuracy"],
        "low": 100 * low,
        "high": 100 * high,
        "truth": 100 * truth["accuracy"],
        "log_loss": truth["log_loss"],
        "periods": None if periods is None else periods.round(3).to_string(index=False),
    }


def cached(case: str, part: int, split: Split, model: str, way: str) -> dict[str, Any]:
    path = result_path("honesty", case, part, model, way, source_digest(".", __file__))
    return remembered(path, lambda: measure(split, model, way))


def promises(cases: list[str], model: str) -> None:
    rows = []
    for case in cases:
        for part, split in enumerate(CASES[case]()):
            for way in ["shuffled", *["unsaid"] * bool(split.options), "honest"]:
                found = cached(case, part, split, model, way)
                if periods := found.pop("periods"):
                    print(f"{case}, period by period:\n{periods}\n")
                rows.append({"case": case, "way": way, **found})
                print(rows[-1], file=sys.stderr)
    results = pd.DataFrame(rows).eval("held = low <= truth <= high")
    by_way = results.groupby(["case", "way"], sort=False)
    summary = by_way.mean().round(1).assign(log_loss=by_way["log_loss"].mean().round(3))
    held = by_way["held"].agg(lambda held: f"{held.sum()} of {len(held)}")
    print(summary.assign(held=held).to_string())


def warnings() -> None:
    """The flags that ``inspect`` names, as ``train`` does, on tables given with no flag."""
    files = (file for folder in ("uci/", "practice/classes/") for file in FILES if folder in file)
    tables = {name_of(file): table_file(file) for file in files}
    made = {"panel": next(customers()).known, "bank": next(bank()).known}
    for name, table in (tables | made).items():
        frame = sg.read_table(table) if isinstance(table, Path) else table
        found = sg.inspect(frame, "target" if "target" in frame else frame.columns[-1])
        flags = [warning.flag for warning in found._split_warnings] + ["copies"] * found._has_copies
        if flags:
            print(f"{name}: {', '.join(flags)}")
    print(f"of {len(tables | made)} tables")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*CASES, "warnings"]
    parser.add_argument("cases", nargs="*", default=names, help=f"of {', '.join(names)}")
    parser.add_argument("--model", default="auto", help="model text")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(names):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    if cases := [name for name in arguments.cases if name in CASES]:
        promises(cases, arguments.model)
    if "warnings" in arguments.cases:
        warnings()


if __name__ == "__main__":
    main()
