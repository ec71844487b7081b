"""Where no extra is installed, every command has its help, and what needs an extra names it.

It runs in a folder that holds ``churn.csv``, and ``churn.sg`` trained on it.
"""

import io
import socket
import sqlite3
from contextlib import redirect_stderr, redirect_stdout

import pandas as pd

import secondguess as sg
from secondguess.cli.app import find_commands
from secondguess.cli.main import run


def assert_command_says(words, command, status):
    with redirect_stdout(io.StringIO()) as printed, redirect_stderr(printed):
        found = run(command.split())
    assert found == status and words in printed.getvalue(), f"{command}: {printed.getvalue()}"


def assert_raises(words, function):
    try:
        function()
    except (sg.DataError, sg.OptionError) as error:
        assert words in str(error), error
    else:
        raise AssertionError(f"Nothing asked for: {words}")


for name in find_commands():
    assert_command_says("Usage:", f"{name} --help", 0)

pd.DataFrame({"size": [1, 2]}).to_stata("survey.dta")
pd.read_csv("churn.csv").to_sql("customers", sqlite3.connect("shop.db"), index=False)
assert_command_says("are in shop.db#scores", "predict churn.sg shop.db -o shop.db#scores", 0)
with socket.create_server(("127.0.0.1", 0)) as stand_in:
    scheduler = f"tcp://127.0.0.1:{stand_in.getsockname()[1]}"
    database = f"postgresql://127.0.0.1:{stand_in.getsockname()[1]}/shop"
    uses = {
        "dask": (f"compare churn.csv --scheduler {scheduler}", sg.on_cluster(scheduler).__enter__),
        "databases": (f"inspect {database}", lambda: sg.read_table(database)),
        "embed": ("train churn.csv --embed", lambda: sg.train("churn.csv", embed=True)),
        "export": ("export churn.sg", lambda: sg.export("churn.sg", "churn.onnx")),
        "pyreadstat": ("inspect survey.dta", lambda: sg.read_table("survey.dta")),
        "serve": ("serve churn.sg --port 0", lambda: sg.serve("churn.sg", port=0)),
    }
    for extra, (command, function) in uses.items():
        remedy = f"pip install 'secondguess[{extra}]'"
        assert_command_says(remedy, command, 2)
        assert_raises(remedy, function)
assert_raises("pip install mlflow", lambda: sg.log_to_mlflow("churn.sg"))
