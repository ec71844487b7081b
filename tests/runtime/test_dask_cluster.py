"""On a real scheduler and two worker processes, which listen only on loopback."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress

import numpy as np
import pytest
from local_cluster import local_cluster
from support import mixed_table

import secondguess as sg
from secondguess.cli.main import run
from secondguess.evaluation.experiments.store import Store
from secondguess.evaluation.experiments.trials import Trial
from secondguess.runtime import dask_cluster as clusters
from secondguess.runtime.parallel import spread

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
X, y = mixed_table(90)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask"), 2) as started:
        yield started


def scores(comparison):
    return comparison.fold_scores.drop(columns="fit_seconds")


def test_commands_print_what_they_do_locally(cluster, tmp_path, capsys, monkeypatch):
    X.assign(kind=y).to_csv(tmp_path / "t.csv", index=False)
    arguments = ["tune", str(tmp_path / "t.csv"), "--model", "nb", "--folds", "2"]
    local = run(arguments), capsys.readouterr().out
    monkeypatch.setattr(Trial, "run", lambda _: 1 / 0)  # Only the workers can still fit.
    address = cluster.client.scheduler.address
    assert (run([*arguments, "--scheduler", address]), capsys.readouterr().out) == local


@pytest.mark.parametrize("text", ["bagging(c45, n_estimators=4)", "nb+c45", "vote(nb, c45)"])
def test_members_are_fitted_there_and_come_out_the_same(cluster, text):
    local = sg.make_model(text).fit(X, y).predict_proba(X)
    with distributed.get_task_stream(cluster.client) as tasks, sg.on_cluster(cluster.client):
        model = sg.make_model(text).fit(X, y)
    assert len(tasks.data) >= 2 and np.array_equal(model.predict_proba(X), local)


def test_what_items_share_reaches_a_worker_once_and_is_then_let_go(cluster):
    class Traveller:
        def __reduce__(self):
            return os.urandom, (8,)  # Other bytes for each arrival.

    shared = Traveller()
    with sg.on_cluster(cluster.client):
        found = spread(lambda item: (os.getpid(), *item), [(shared, i) for i in range(20)], None)
    pids, arrivals, order = zip(*found, strict=True)
    assert order == tuple(range(20)) and set(pids) <= {worker.pid for worker in cluster.workers}
    assert len(set(arrivals)) == len(set(pids))
    plugins = cluster.client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "secondguess" not in str(plugins)


@pytest.mark.parametrize("handler", ["SIG_DFL", "default_int_handler"], ids=["command", "Python"])
def test_ctrl_c_leaves_no_table_on_the_workers(cluster, handler):
    script = (
        "import signal, sys, time\n"
        "from secondguess.runtime.dask_cluster import on_cluster\n"
        "from secondguess.runtime.parallel import spread\n"
        f"signal.signal(signal.SIGINT, signal.{handler})\n"
        "with on_cluster(sys.argv[1]): spread(time.sleep, [0.1] * 1000, None)"
    )

    def is_held():
        return "secondguess" in str(cluster.client.run(lambda dask_worker: [*dask_worker.plugins]))

    command = [sys.executable, "-c", script, cluster.client.scheduler.address]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while not is_held() and process.poll() is None:
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
    assert process.returncode == -signal.SIGINT and not is_held()


def test_an_error_there_is_raised_here(cluster):
    with sg.on_cluster(cluster.client), pytest.raises(ZeroDivisionError):
        spread(lambda x: 1 / x, [1, 0, 2], None)


def test_a_worker_with_other_code_is_refused(cluster, monkeypatch):
    from secondguess.runtime import dask_tasks as cluster_work

    edited = cluster_work.code_version() | {"numpy": "0.1"}
    monkeypatch.setattr(cluster_work, "code_version", lambda: edited)
    with sg.on_cluster(cluster.client), pytest.raises(sg.OptionError, match=r"and 0\.1 here"):
        sg.compare("nb", X, y)


def test_a_worker_killed_midway_changes_no_score(cluster, tmp_path, monkeypatch):
    local, put, n_put = scores(sg.compare("nb,c45", X, y, n_repeats=3)), Store.put, []

    def put_then_kill(*arguments):
        n_put.append(1)
        if len(n_put) == 5:
            cluster.workers[0].kill()
        return put(*arguments)

    monkeypatch.setattr(Store, "put", put_then_kill)
    with sg.on_cluster(cluster.client):
        found = sg.compare("nb,c45", X, y, n_repeats=3, store=tmp_path / "runs.db")
    assert cluster.workers[0].wait() and scores(found).equals(local)


@pytest.mark.parametrize("listens", [False, True], ids=["refusing", "silent"])
def test_an_unreachable_scheduler(listens, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(clusters, "CONNECT_SECONDS", 0.3)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        address = f"tcp://127.0.0.1:{port.getsockname()[1]}"
        X.assign(kind=y).to_csv(file := tmp_path / "t.csv", index=False)
        assert run(["compare", str(file), "--models", "nb", "--scheduler", address]) == 2
    assert f"Error: No Dask scheduler responds at {address}" in capsys.readouterr().err
