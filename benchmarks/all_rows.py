"""``train`` on a Parquet folder that it does not hold, beside a sample of it, and on a cluster.

    python -m benchmarks.all_rows [--rows 10000000] [--ways sample,machine,cluster] [--folder DIR]

The table is synthetic, with 30 columns. The sample is a tenth of it. Each way runs in a new process
with one thread, and is scored on 500,000 new rows. The cluster is three local workers, each capped
at ``--cap`` megabytes. Its seconds are of all processes, and its memory is the most that a worker
held together with the process that boosts beside it.
"""

import argparse
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil

import secondguess as sg
from benchmarks.timing import cpu_timed, in_new_process, peak_megabytes

ROWS_A_FILE, NEW_ROWS = 100_000, 500_000
N_NUMBERS, N_VALUES = 26, (4, 12, 60, 2000)


def some_rows(n_rows: int, seed: int) -> pd.DataFrame:
    """The log odds add up curves, products, steps and the categories' effects."""
    truth, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    numbers = random.normal(size=(n_rows, N_NUMBERS))
    score = np.zeros(n_rows)
    for _ in range(8):
        a, b, c = numbers.T[truth.choice(20, 3, replace=False)]
        weights, edge = truth.normal(0, 0.5, 3), truth.normal(0, 0.5)
        score += weights @ [np.sin(2 * a), (a > edge) * b, (b > edge) * (c < edge)]
    numbers[:, ::5][random.random((n_rows, 6)) < 0.05] = np.nan
    table = pd.DataFrame(numbers).add_prefix("x")
    for size in N_VALUES:
        codes = (size * random.random(n_rows) ** 2).astype(int)
        score += truth.normal(0, 0.4, size)[codes]
        table[f"of {size}"] = pd.array([f"v{x}" for x in range(size)], "string").take(codes)
    return table.assign(y=np.where(random.logistic(size=n_rows) < score, "yes", "no"))


def write_rows(folder: Path, n_rows: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(n_rows // ROWS_A_FILE):
        if not (path := folder / f"part.{number}.parquet").exists():
            some_rows(ROWS_A_FILE, number + 1).to_parquet(path)


@contextmanager
def watching(pids: list[int], found: dict[str, float]) -> Iterator[None]:
    """Adds the workers' seconds and peak memory, with their children's."""
    done, seconds = threading.Event(), {}

    def watch() -> None:
        while not done.wait(0.25):
            for worker in map(psutil.Process, pids):
                with suppress(psutil.Error):
                    both = [worker, *worker.children()]
                    seconds.update({x.pid: sum(x.cpu_times()[:2]) for x in both})
                    held = sum(x.memory_info().rss for x in both) / 2**20
                    found["worker megabytes"] = max(found.get("worker megabytes", 0), held)

    (thread := threading.Thread(target=watch)).start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    found["seconds"] += sum(seconds.values())


def measure(way: str, folder: Path, n_rows: int, cap: int, quick: bool) -> dict[str, float]:
    found: dict[str, float] = {}

    def train(X: Any, **options: Any) -> sg.Training:
        options |= {"effort": "quick", "members": "boosting"} if quick else {}
        found["seconds"], trained = cpu_timed(lambda: sg.train(X, "y", n_jobs=1, **options))
        found["megabytes"] = peak_megabytes()
        return trained

    if way == "cluster":
        import dask.dataframe as dd
        from distributed import Client

        local = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
        with Client(n_workers=3, memory_limit=cap * 2**20, **local) as client:
            pids = list(client.run(lambda: psutil.Process().pid).values())
            with watching(pids, found):
                trained = train(dd.read_parquet(folder), scheduler=client)
    else:
        trained = train(folder, sample=n_rows // 10 if way == "sample" else None)
    print(trained, trained.model.describe(), sep="\n", flush=True)
    scores = sg.evaluate(trained.model, some_rows(NEW_ROWS, 0)).scores
    return found | {"promised": trained.scores["log_loss"], "log loss": scores["log_loss"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--ways", default="sample,machine,cluster")
    parser.add_argument("--cap", type=int, default=1200)
    parser.add_argument("--quick", action="store_true", help="Only boosting, at quick effort.")
    parser.add_argument("--folder", type=Path, help="Keep the table here, for another run.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(arguments.folder or scratch, f"{arguments.rows}.parquet")
        in_new_process(write_rows, folder, arguments.rows)
        results = {
            way: in_new_process(
                measure, way, folder, arguments.rows, arguments.cap, arguments.quick
            )
            for way in arguments.ways.split(",")
        }
    print(pd.DataFrame(results).T.round(4).to_string())


if __name__ == "__main__":
    main()
