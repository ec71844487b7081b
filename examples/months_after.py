"""Six months of a model's life: serve, log, label, monitor, correct, compare, promote, roll back.

The customers are synthetic. A rival arrives in March, and is gone by May. It needs the serve
extra, and writes its files, history.html among them, in the current folder.
"""

import json
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path
from urllib.request import Request, urlopen

import pandas as pd
from synthetic import churn_table

import secondguess as sg

MONTHS = ["January", "February", "March", "April", "May", "June"]
LABELS = {"labels": "outcomes.csv", "on": "customer id"}


def call(address: str, body: str | None = None) -> dict:
    request = Request(address, body and body.encode(), {"Content-Type": "application/json"})
    with urlopen(request) as response:
        return json.load(response)


def put_in_use(file: str, server: str) -> None:
    """To promote and to roll back are the same thing: a copy."""
    previous = Path("live.sg").read_bytes()
    shutil.copy(file, "live.sg")
    Path("previous.sg").write_bytes(previous)
    version = sg.load("live.sg").version_
    for _ in range(600):
        if call(f"{server}/health")["version"] == version:
            return
        time.sleep(0.1)
    raise TimeoutError(f"The server did not take up {file}.")


def live_through(server: str) -> None:
    outcomes, has_challenger = [], False
    for number, month in enumerate(MONTHS, 1):
        customers = churn_table(1500, number, rival=month in ("March", "April"))
        call(f"{server}/predict", customers.drop(columns="churn").to_json(orient="records"))
        log = Path("served.jsonl").rename(f"served-{number}.jsonl")  # The server starts a new one.

        # By the month's end, two outcomes in three are known.
        outcomes.append(customers[["customer id", "churn"]].sample(frac=2 / 3, random_state=0))
        pd.concat(outcomes).to_csv("outcomes.csv", index=False)
        watched = sg.monitor("live.sg", log, **LABELS, history="watch.db", period=month)
        accuracy = watched.true_scores["accuracy"]
        print(f"{month}: {accuracy:.1%} accurate, {'an' if watched.alarm else 'no'} alarm.")

        # No model has learned from this month's rows, so they can judge between two.
        other = "challenger.sg" if has_challenger else "previous.sg"
        if Path(other).exists() and sg.evaluate(["live.sg", other], log, **LABELS).best == 1:
            put_in_use(other, server)
            print("  Promoted the correction." if has_challenger else "  Rolled back.")
            has_challenger = False
        elif has_challenger := watched.next_step == "correct":
            sg.correct(
                "live.sg", "served-*.jsonl", **LABELS, effort="quick", output="challenger.sg"
            )
            print("  Corrected it. Next month's labels will judge that.")
    watched.to_html("history.html")
    print(watched.history[["period", "version", "next_step", "accuracy"]].to_string(index=False))


sg.train(churn_table(4000), "churn", effort="quick", output="live.sg")
command = [sys.executable, "-m", "secondguess", "serve", "live.sg", "--log", "served.jsonl"]
with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
    try:
        ready = next(line for line in process.stderr if line.startswith("Ready"))
        live_through(re.search(r"http://[\d.:]+", ready)[0])
    finally:
        process.terminate()
