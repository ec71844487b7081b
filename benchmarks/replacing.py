"""A server under 32 clients, while its model file is replaced again and again.

    python -m benchmarks.replacing --swaps 20

The models are of Telco, and each takes over before the next is copied in. Every fifth file is cut
short. A shadow runs too.
"""

import argparse
import json
import logging
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import pandas as pd

import secondguess as sg
from benchmarks.serving import N_CLIENTS, N_ROWS
from benchmarks.serving_client import exchange, request_bytes, serving
from benchmarks.tables import table_file

MODELS, REQUESTS_A_LOOK = ["logistic", "forest(n_estimators=20)"], 200


def requests(port: int, rows: list[Any], live: Path, files: list[Path], n_swaps: int) -> Iterator:
    numbers, versions = count(), [sg.load(file).version_ for file in files]
    for swap in range(1, n_swaps + 1):
        content, wanted = files[swap % 2].read_bytes(), {"version": versions[swap % 2]}
        steps = [(content[:1000], {"replacement": "refused"})] * (swap % 5 == 0)
        for written, awaited in [*steps, (content, wanted)]:
            live.write_bytes(written)
            health, deadline = {}, time.monotonic() + 120
            while not awaited.items() <= health.items():
                if time.monotonic() > deadline:
                    raise TimeoutError(f"The server never said {awaited}.")
                for _, number in zip(range(REQUESTS_A_LOOK), numbers, strict=False):
                    row = rows[number % len(rows)] | {"request id": number}
                    yield request_bytes(json.dumps(row).encode())
                with urllib.request.urlopen(f"http://127.0.0.1:{port}/health") as response:
                    health = json.load(response)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--swaps", type=int, default=20)
    n_swaps = parser.parse_args().swaps
    logging.getLogger("secondguess").setLevel(logging.ERROR)
    table = sg.read_table(table_file("messy/Telco-Customer-Churn.csv"))
    rows = json.loads(table[:N_ROWS].drop(columns="Churn").to_json(orient="records"))
    with tempfile.TemporaryDirectory() as folder:
        *files, live, log = (Path(folder, x) for x in ("a.sg", "b.sg", "live.sg", "log.jsonl"))
        for name, file in zip(MODELS, files, strict=True):
            sg.train(table[N_ROWS:], "Churn", model=name, output=file, n_jobs=1)
        live.write_bytes(files[0].read_bytes())
        with serving(live, "--log", log, "--shadow", files[1]) as server:
            sent = requests(server.port, rows, live, files, n_swaps)
            replies = sorted(exchange(server.port, sent, N_CLIENTS))
        logged = sg.read_table(log).sort_values("request id")
        expected = {sg.load(x).version_: sg.predict(x, rows)["confidence"] for x in files}
    own = [expected[x][at % N_ROWS] for at, x in logged[["request id", "version"]].to_numpy()]
    told = [json.loads(body).get("confidence") for _, _, body in replies]
    figures = {
        "requests": len(replies),
        "not answered with 200": sum(status != 200 for _, status, _ in replies),
        "logged": len(logged),
        "logged, but not as the version beside it predicts": (
            (logged["confidence"] - own).abs() > 2e-6
        ).sum(),
        "logged, but not as the client was told": (logged["confidence"] != told).sum(),
    }
    print(pd.concat([pd.Series(figures), logged["version"].value_counts()]).to_string())


if __name__ == "__main__":
    main()
