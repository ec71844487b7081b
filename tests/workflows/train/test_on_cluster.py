"""A large table on three worker processes, which listen only on loopback."""

import io
import os
import signal
from pathlib import Path

import pandas as pd
import psutil
import pytest
from large_tables import QUICK, lower_limits, shop_rows
from local_cluster import local_cluster

import secondguess as sg
from secondguess.cli.main import run as run_command
from secondguess.core.model import TableModel
from secondguess.io.datasets import Input
from secondguess.runtime.dask_processes import WorkerProcesses
from secondguess.workflows.train import training_rows

distributed = pytest.importorskip("distributed", reason="needs the dask extra")
dd = pytest.importorskip("dask.dataframe")
OPTIONS = QUICK | {"monotone": {"a": 1}, "positive": "yes"}


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with local_cluster(tmp_path_factory.mktemp("dask"), 3) as started:
        yield started


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Sorted, so that no worker's rows are like the whole."""
    rows, folder = shop_rows(90_000, 1).sort_values("b"), tmp_path_factory.mktemp("rows")
    dd.from_pandas(rows.reset_index(drop=True), 9).to_parquet(folder, write_index=False)
    return folder


@pytest.fixture(scope="module")
def local(table):
    with pytest.MonkeyPatch.context() as monkeypatch:
        lower_limits(monkeypatch, 4000)
        return sg.train(table, "y", **OPTIONS).model


def leftovers(cluster):
    alive = [psutil.Process(x.pid) for x in cluster.workers if x.poll() is None]
    children = psutil.wait_procs([x for each in alive for x in each.children()], 10)[1]
    folders = cluster.client.run(lambda dask_worker: dask_worker.local_directory).values()
    return children + [x for folder in folders for x in Path(folder).glob("secondguess-*")]


def test_workers_boost_as_well_as_one_machine(cluster, table, local):
    new = shop_rows(100_000, 2)
    expected = sg.evaluate(local, new).scores["log_loss"]
    with pytest.MonkeyPatch.context() as monkeypatch:
        # The table is large only for workers of 20 MB.
        monkeypatch.setattr(training_rows, "SAMPLE_ROWS", (4000, 4000))
        monkeypatch.setattr(training_rows, "worker_memory", lambda _: [2e7] * 3)
        monkeypatch.setattr(Input, "_of_frame", lambda *_: 1 / 0)  # Only workers can read rows.
        trained = sg.train(dd.read_parquet(table), "y", scheduler=cluster.client, **OPTIONS)
    assert "all 90,000 rows" in str(trained) and "3 workers" in " ".join(str(trained).split())
    assert sg.evaluate(trained.model, new).scores["log_loss"] == pytest.approx(expected, rel=0.005)
    moved = [trained.model.predict_proba(new[:200].assign(a=x))[:, 1] for x in range(-3, 4)]
    assert (pd.DataFrame(moved).diff()[1:] >= -1e-12).all(axis=None)
    assert not leftovers(cluster)


def test_predict_evaluate_and_monitor_run_on_the_partitions(cluster, local, monkeypatch, caplog):
    new = shop_rows(3000, 2).assign(a=lambda x: x["a"] * 100)
    new.loc[::3, "shop"], new.loc[::10, "y"] = "unheard of", None

    def run(X, **where):
        caplog.clear()
        predicted = sg.predict(local, X, keep="shop", abstain=0.2, rank=True, **where)
        evaluated = sg.evaluate([local, local], X, time=True, **where).to_frame()
        scores, watched = sg.evaluate(local, X, **where).scores, sg.monitor(local, X, **where)
        return predicted, scores, watched.to_frame(), sorted(caplog.messages), evaluated

    expected = run(new)
    monkeypatch.setattr(Input, "_of_frame", lambda *_: 1 / 0)
    found = run(dd.from_pandas(new, npartitions=5), scheduler=cluster.client)
    pd.testing.assert_frame_equal(found[0], expected[0], check_dtype=False)
    assert found[1] == pytest.approx(expected[1])
    pd.testing.assert_frame_equal(found[2], expected[2])
    assert [x[:40] for x in found[3]] == [x[:40] for x in expected[3]] and len(found[3]) >= 4
    pd.testing.assert_frame_equal(found[4], expected[4])


def test_a_files_batches_are_dealt_out(cluster, local, monkeypatch, tmp_path, capsys):
    monkeypatch.setattr("secondguess.io.sources.PIECE_SIZE", 2**13)
    shop_rows(3000, 2).to_csv(file := tmp_path / "new.csv", index=False)
    predicted, scores = sg.predict(local, file, keep="a"), sg.evaluate(local, file).scores
    sg.save(local, model := tmp_path / "model.sg")
    own, here = TableModel._predict_with_outputs, []
    monkeypatch.setattr(
        TableModel, "_predict_with_outputs", lambda *x: here.append(len(x[1])) or own(*x)
    )
    address = cluster.client.scheduler.address
    assert sg.evaluate(local, file, scheduler=address).scores == scores
    assert not run_command(
        ["predict", str(model), str(file), "--keep", "a", "--scheduler", address]
    )
    found = pd.read_csv(io.StringIO(capsys.readouterr().out), dtype={"a": str})
    pd.testing.assert_frame_equal(found, predicted, check_dtype=False, check_categorical=False)
    assert sum(here) < 600


def test_a_killed_worker_gives_a_clear_error_and_the_rest_carry_on(cluster, table, monkeypatch):
    """It dies while the others wait for it inside LightGBM. They then get a file's rows."""
    lower_limits(monkeypatch, 4000)
    run, pids = WorkerProcesses._run, cluster.client.run(os.getpid)

    def killing(self, function, worker, *arguments):
        if pids and b"advance" in b"".join(arguments)[-200:] and worker == max(pids):
            os.kill(pids[worker], signal.SIGKILL)
            pids.clear()
        return run(self, function, worker, *arguments)

    monkeypatch.setattr(WorkerProcesses, "_run", killing)
    options = QUICK | {"scheduler": cluster.client}
    with pytest.raises(ConnectionError, match=f"The worker at {max(pids)} was lost"):
        sg.train(table, "y", **options)
    assert not leftovers(cluster)
    assert "on 2 workers" in " ".join(str(sg.train(table, "y", **options)).split())
