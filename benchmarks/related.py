"""Features from related tables: their accuracy and speed, beside plain aggregates and featuretools.

    python -m benchmarks.related [CASE ...] [--effort quick] [--peer PYTHON] [--cache FOLDER]
    python -m benchmarks.related --scale

The loss is log loss or RMSE on each case's test rows. ``trial`` is the published loss of plain
aggregates before ``auto`` at quick effort. ``--peer`` is the Python of an environment that has
featuretools, whose features go before the same ``auto``. Seconds are of the CPU, on one thread.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import secondguess as sg
from benchmarks.scoring import log_loss
from benchmarks.tables import SHARED
from benchmarks.timing import cpu_timed, in_new_process, peak_megabytes
from secondguess.io.datasets import Input
from secondguess.related.tables import RelatedTables
from secondguess.runtime.errors import without_notices
from secondguess.workflows.related_features import read_featured

CASES = ["retail", "baskets", "racing", "baseball"]
NUMERIC = ["racing", "baseball"]
FOLDER = SHARED / "data" / "related"
EVENTS_A_ROW, ROWS_A_PART = 100, 10_000


def read_case(name: str) -> tuple[pd.DataFrame, pd.Series, Path, str | None]:
    """The rows, which of them are for training, the file of links, and the time's column."""
    rows, links = sg.read_table(FOLDER / name / "rows.csv.gz"), FOLDER / name / "links.json"
    return rows, rows.pop("part") == "train", links, json.loads(links.read_text()).get("time")


def loss(model: Any, rows: pd.DataFrame) -> float:
    truth = rows["target"].to_numpy()
    if model._is_numeric:
        return float(np.sqrt(np.mean((model.predict(rows) - truth) ** 2)))
    return log_loss(truth, model.predict_proba(rows), model.classes_)


def fit(name: str, rows: pd.DataFrame, effort: str, **options: Any) -> Any:
    options["numeric" if name in NUMERIC else "nominal"] = "target"
    return sg.train(rows, "target", effort=effort, n_jobs=1, **options)


def search(rows: Any, related: Any, time: str | None, numeric: bool) -> Any:
    """The part of ``train`` that reads the tables, and chooses and works out the features."""
    table = Input(rows, "target", {}, related=RelatedTables.of(related, 1, time))
    return read_featured(table, lambda y: numeric, time=time)


def ours(name: str, effort: str) -> dict[str, Any]:
    """``building`` is for the features of all rows once they are chosen, reading included."""
    rows, is_training, links, time = read_case(name)
    seconds, trained = cpu_timed(
        lambda: fit(name, rows[is_training], effort, related=links, time=time)
    )
    building, frame = cpu_timed(lambda: sg.features(trained.model, rows, related=links, n_jobs=1))
    searching = cpu_timed(lambda: search(rows[is_training], links, time, name in NUMERIC))[0]
    metric, test = "r2" if name in NUMERIC else "auc", frame[~is_training]
    return {
        "loss": loss(trained.model, test),
        "promised": trained.scores[metric],
        "found": sg.evaluate(trained.model, test).scores[metric],
        "features": frame.shape[1] - rows.shape[1],
        "training": seconds,
        "searching": searching,
        "building": building,
    }


def peer(name: str, effort: str, python: str, cache: Path) -> dict[str, Any]:
    """Its features, and its scores, are kept in the ``cache``."""
    built, scored = cache / f"{name}.parquet", cache / f"{name}-{effort}.json"
    if not built.exists():
        script = Path(__file__).with_name("related_peer.py")
        subprocess.run([python, script, FOLDER / name, built], check=True)
    if not scored.exists():
        (rows, is_training, _, time), features = read_case(name), pd.read_parquet(built)
        rows = rows.join(features)
        model = fit(name, rows[is_training], effort, time=time).model
        found = {"loss": loss(model, rows[~is_training]), "features": features.shape[1]}
        scored.write_text(json.dumps(found | {"building": features.attrs["seconds"]}))
    return {f"peer {key}": x for key, x in json.loads(scored.read_text()).items()}


def write_shop(folder: Path, n_rows: int) -> None:
    """Customers with a hundred payments each on average, which are in no order of key."""
    random, start = np.random.default_rng(0), np.datetime64("2023-01-01", "s")
    pace, shops = random.gamma(2, size=n_rows), pa.array([f"shop {x}" for x in range(30)])
    spent, writer = np.zeros(n_rows), None
    asked = start + random.integers(300, 730, n_rows) * 86_400
    for _ in range(n_rows // ROWS_A_PART):
        size = ROWS_A_PART * EVENTS_A_ROW
        customer = random.choice(n_rows, size, p=pace / pace.sum())
        at, amount = start + random.integers(0, 730 * 86_400, size), random.lognormal(3, 1, size)
        ago = (asked[customer] - at).astype(int)
        spent += np.bincount(customer, amount * ((ago > 0) & (ago < 30 * 86_400)), n_rows)
        columns = {"customer": customer, "at": at, "amount": amount.round(2)}
        part = pa.table(columns | {"shop": shops.take(random.integers(0, 30, size))})
        writer = writer or pq.ParquetWriter(folder / "payments.parquet", part.schema)
        writer.write_table(part)
    writer.close()
    target = np.where(np.log1p(spent) + random.logistic(size=n_rows) > 4.5, "yes", "no")
    rows = pd.DataFrame({"customer": np.arange(n_rows), "as of": asked, "target": target})
    rows.to_parquet(folder / "rows.parquet")


def at_scale(folder: Path) -> dict[str, Any]:
    related = {"payments": sg.Related(folder / "payments.parquet", on="customer", time="at")}
    options = {"related": related, "time": "as of", "effort": "quick", "n_jobs": 1}
    with without_notices():
        seconds, trained = cpu_timed(lambda: sg.train(folder / "rows.parquet", "target", **options))
    return {"seconds": seconds, "peak MB": peak_megabytes(), "auc": trained.scores["auc"]}


def scale(n_rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        in_new_process(write_shop, Path(folder), n_rows)
        found = in_new_process(at_scale, Path(folder))
    return {"rows": n_rows, "events": n_rows * EVENTS_A_ROW} | found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(CASES)}")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--peer")
    parser.add_argument("--cache", type=Path)
    parser.add_argument("--scale", action="store_true")
    given = parser.parse_args()
    if given.scale:
        print(pd.DataFrame(map(scale, (20_000, 200_000))).round(3).to_string(index=False))
        return
    published = pd.read_csv(SHARED / "reference" / "wild.csv").set_index(["table", "model"])["loss"]
    records = {}
    with tempfile.TemporaryDirectory() as folder, without_notices():
        for name in given.cases or CASES:
            records[name] = {"trial": published[name, "trial"]} | ours(name, given.effort)
            if given.peer:
                records[name] |= peer(name, given.effort, given.peer, given.cache or Path(folder))
    found = pd.DataFrame(records).T
    print(found.round(4).to_string())
    for other in found.columns.intersection(["trial", "peer loss"]):
        ratios = found["loss"] / found[other]
        mean = np.exp(np.log(ratios).mean())
        print(f"Loss over {other}: {mean:.3f} by geometric mean, and at most {ratios.max():.3f}")


if __name__ == "__main__":
    main()
