"""The server on Telco: its time for a request of one row, its answers and its memory.

    python -m benchmarks.serving auto logistic --requests 100000

Every request is logged. Times are the server's CPU time, beside that of ``predict`` on the same
rows, one call each. Only the wait for /health is by the clock: the longest of five, each straight
after 1,000 idle connections were opened, under a limit of open files.
Fitted models are kept in benchmarks/.cache.
"""

import argparse
import json
import logging
import tempfile
import time
import urllib.request
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import pandas as pd
import psutil

import secondguess as sg
from benchmarks.serving_client import (
    Server,
    exchange,
    idle_connections,
    limit_of_files,
    request_bytes,
    serving,
)
from benchmarks.tables import table_file
from benchmarks.timing import timed

CACHE = Path(__file__).parent / ".cache" / "serving"
N_ROWS, N_CLIENTS = 1000, 32


def load(server: Server, rows: list[Any], n_requests: int, n_clients: int) -> tuple[float, list]:
    """The server's milliseconds for a request, and the answers in their order."""
    requests = cycle([request_bytes(json.dumps(row).encode()) for row in rows])
    process = psutil.Process(server.process.pid)
    start = sum(process.cpu_times()[:2])
    found = sorted(exchange(server.port, islice(requests, n_requests), n_clients))
    seconds = sum(process.cpu_times()[:2]) - start
    return 1000 * seconds / n_requests, [json.loads(body) for _, _, body in found]


def wait_for_health(path: Path, n_files: int) -> float:
    waits = []
    with serving(path, **limit_of_files(n_files)) as server:
        for start in [b"", b"GET /hea", request_bytes(b"{}")[:-1], b"", b""]:
            with idle_connections(server.port, 1000, start):
                began = time.perf_counter()
                urllib.request.urlopen(f"http://127.0.0.1:{server.port}/health").close()
                waits.append(time.perf_counter() - began)
    return max(waits)


def measure(path: Path, rows: list[Any], n_requests: int) -> dict[str, float]:
    model = sg.load(path)
    expected = sg.predict(model, rows).to_dict("records")
    seconds, _ = timed(lambda: [sg.predict(model, row) for row in rows], 2, time.process_time)
    with tempfile.TemporaryDirectory() as folder, serving(path, "--log", f"{folder}/log") as server:
        process = psutil.Process(server.process.pid)
        figures = {"seconds to start": sum(process.cpu_times()[:2])}
        figures["predict, ms"] = 1000 * seconds / len(rows)
        figures["1 client, ms"], _ = load(server, rows, len(rows), 1)
        load(server, rows, 3 * len(rows), N_CLIENTS)
        figures["MB before"] = process.memory_info().rss / 1e6
        figures[f"{N_CLIENTS} clients, ms"], answers = load(server, rows, n_requests, N_CLIENTS)
        figures["MB after"] = process.memory_info().rss / 1e6
    for n_files in (64, 1024, 4096):
        figures[f"/health with {n_files} files, s"] = wait_for_health(path, n_files)
    pairs = list(zip(answers, cycle(expected)))
    gaps = [abs(ours["confidence"] - theirs["confidence"]) for ours, theirs in pairs]
    return figures | {
        "other predictions": sum(x["prediction"] != y["prediction"] for x, y in pairs),
        "other confidences": sum(map(bool, gaps)),
        "by at most, in millionths": 1e6 * max(gaps),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["auto", "logistic"])
    parser.add_argument("--requests", type=int, default=100_000)
    arguments = parser.parse_args()
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    table = sg.read_table(table_file("messy/Telco-Customer-Churn.csv"))
    rows = json.loads(table[:N_ROWS].drop(columns="Churn").to_json(orient="records"))
    CACHE.mkdir(parents=True, exist_ok=True)
    figures = {}
    for name in arguments.models:
        if not (path := CACHE / f"{name}.sg").exists():
            sg.train(table[N_ROWS:], "Churn", model=name, output=path, n_jobs=1)
        figures[name] = measure(path, rows, arguments.requests)
    print(pd.DataFrame(figures).round(2).to_string())


if __name__ == "__main__":
    main()
