"""Time and peak memory on tables larger than memory: 10 million rows beside 1 million.

    python -m benchmarks.streaming [--rows 1000000,10000000] [--tasks fit,predict,dask]

Rows are drawn from adult, and each task runs in a new process. Times are CPU seconds, without
starting up. Memory is the process's peak.
"""

import argparse
import tempfile
from pathlib import Path

import pandas as pd

import secondguess as sg
from benchmarks.tables import large_table
from benchmarks.timing import cpu_timed, in_new_process, peak_megabytes
from secondguess.cli.main import run
from secondguess.io.writing import write_batches

TARGET = "x14"
ROWS_AT_ONCE = 100_000


def write_rows(path: Path, n_rows: int) -> None:
    table = pd.concat(large_table("adult"), axis=1)
    seeds = range(n_rows // ROWS_AT_ONCE)
    write_batches((table.sample(ROWS_AT_ONCE, replace=True, random_state=s) for s in seeds), path)


def fit(path: Path, model: sg.AODEClassifier) -> int:
    return int(model.fit_file(path, TARGET).class_totals_.sum())


def fit_dask(path: Path, model: sg.AODEClassifier) -> int:
    import dask.dataframe as dd

    table = dd.read_csv(path, blocksize="16MB") if path.suffix == ".csv" else dd.read_parquet(path)
    return int(model.fit(table, TARGET).class_totals_.sum())


def predict(path: Path, model: sg.AODEClassifier) -> int:
    """By the command, from a model file to a file of predictions."""
    saved, output = path.with_name("model.sg"), path.with_name("predictions.csv")
    sg.save(model, saved)
    run(["predict", str(saved), str(path), "--output", str(output), "--jobs", "1"])
    with output.open("rb") as file:
        return sum(piece.count(b"\n") for piece in iter(lambda: file.read(2**20), b"")) - 1


TASKS = {"fit": fit, "predict": predict, "dask": fit_dask}


def measure(task: str, path: Path, n_rows: int) -> dict[str, float]:
    X, y = large_table("adult")
    model = sg.AODEClassifier().fit(X, y)
    model.predict(X[:10])
    seconds, n_done = cpu_timed(lambda: TASKS[task](path, model))
    assert n_done == n_rows
    return {"seconds": seconds, "megabytes": peak_megabytes()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", default="1000000,10000000")
    parser.add_argument("--tasks", default=",".join(TASKS))
    parser.add_argument("--format", default="csv", choices=["csv", "parquet"])
    arguments = parser.parse_args()
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, f"table.{arguments.format}")
        for n_rows in map(int, arguments.rows.split(",")):
            in_new_process(write_rows, path, n_rows)
            for task in arguments.tasks.split(","):
                results[task, n_rows] = in_new_process(measure, task, path, n_rows)
    figures = pd.DataFrame(results).T.sort_index()
    figures["ratio"] = figures["seconds"] / figures["seconds"].groupby(level=0).transform("first")
    print(figures.round(1).to_string())


if __name__ == "__main__":
    main()
