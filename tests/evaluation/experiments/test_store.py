import multiprocessing
import os
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from pathlib import Path

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from support import SHARED, mixed_table, needs, needs_shared

import secondguess as sg
from secondguess.cli.main import run
from secondguess.evaluation.experiments import store as store_module
from secondguess.evaluation.experiments.store import open_store
from secondguess.evaluation.experiments.trials import Trial
from secondguess.workflows.reproduce.protocol import Family

X, y = mixed_table(60)
FIXTURE = Path(__file__).parents[1] / "fixtures" / "store-1.db"
needs_fork = needs(hasattr(os, "fork"), "needs fork, to start many processes quickly")


@pytest.fixture
def store(tmp_path):
    return tmp_path / "runs.db"


@pytest.fixture
def fits(tmp_path, monkeypatch):
    """Counts the fits that any process has begun."""
    log, real = tmp_path / "fits", Trial.run
    log.touch()

    def logged(trial):
        with log.open("a") as file:
            file.write(".")
        return real(trial)

    monkeypatch.setattr(Trial, "run", logged)
    return lambda: log.stat().st_size


def query(store, sql):
    with closing(sqlite3.connect(store)) as connection, connection:
        return connection.execute(sql).fetchall()


def scores(comparison):
    return comparison.fold_scores.drop(columns="fit_seconds")


def forked(work):
    process = multiprocessing.get_context("fork").Process(target=work)
    process.start()
    return process


@pytest.mark.parametrize(
    "words", ["compare --models nb,c45 --folds 3", "tune --model nb --folds 2"]
)
def test_a_second_run_fits_nothing_and_prints_the_same(words, store, fits, capsys):
    X.assign(kind=y).to_csv(file := store.with_name("t.csv"), index=False)
    arguments = [*words.split(), str(file), "--store", str(store)]
    first = run(arguments), capsys.readouterr().out, fits()
    assert (run([*arguments, "--jobs", "1"]), capsys.readouterr().out, fits()) == first
    assert first[0] == 0 and first[2] >= 6


@needs_shared
def test_reproduce_runs_only_the_new_model(store, monkeypatch, capsys):
    shutil.copy(SHARED / "data" / "uci" / "iris.arff", store.parent)
    ran, real = [], Family.run
    monkeypatch.setattr(Family, "run", lambda family: ran.extend(family.models) or real(family))
    arguments = ["reproduce", str(store.parent), "--format", "csv", "--models"]
    run([*arguments, "nb", "--store", str(store)])
    capsys.readouterr()
    run([*arguments, "nb,nb+c45", "--store", str(store)])
    assert ran == ["nb"] * 10 + ["nb+c45"] * 10
    resumed = capsys.readouterr().out
    run([*arguments, "nb,nb+c45"])
    assert resumed == capsys.readouterr().out


@pytest.mark.parametrize(
    "change",
    [
        {"X": X.assign(noise=np.where(X.index == 7, 0.5, X["noise"]))},
        {"X": X.replace("red", "rose")},
        {"y": y.where(y.index != 0, y[y != y[0]].iloc[0])},
        {"sample_weight": 1 + (X.index == 3)},
        {"random_state": 1},
        {"preparer": sg.TablePreparer()},
        {"models": "vote(nb, c45(confidence=0.2500001))"},
        {"models": sg.VotingClassifier([sg.NaiveBayesClassifier(), LogisticRegression(tol=1)])},
    ],
    ids=lambda change: next(iter(change)),
)
def test_no_change_gets_a_stale_result(change, store, fits):
    usual = {"models": "vote(nb, c45)", "X": X, "y": y, "cv": 2, "store": store}
    sg.compare(**usual)
    sg.compare(**usual | change)
    assert fits() == 4


def test_other_code_or_another_test_table_gets_no_stale_result(store, fits, monkeypatch):
    sg.compare("nb", X, y, test=(X, y), store=store)
    sg.compare("nb", X, y, test=(X[::-1], y), store=store)
    monkeypatch.setattr(store_module, "code_version", lambda: {"secondguess": "edited"})
    sg.compare("nb", X, y, test=(X, y), store=store)
    assert fits() == 3


def test_threads_and_metrics_are_no_part_of_the_key(store, fits):
    for n_jobs, metric in [(1, "accuracy"), (2, "auc")]:
        forest = sg.RandomForestClassifier(n_estimators=5, n_jobs=n_jobs)
        sg.compare(forest, X, y, cv=2, metrics=metric, store=store)
    assert fits() == 2


def test_a_model_with_a_lambda_is_never_stored(store, caplog):
    model = make_pipeline(FunctionTransformer(lambda x: x / 10), LogisticRegression())
    sg.compare(model, X, y, cv=2, store=store)
    assert not query(store, "SELECT * FROM outcomes") and "not stored" in caplog.text


def test_a_failure_is_recorded_and_tried_again(store, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sg.C45Classifier, "_fit", lambda *_: 1 / 0)
        assert sg.compare("nb,c45", X, y, cv=2, store=store).failures
    recorded = query(store, "SELECT model, message FROM failures")
    assert recorded == [("c45", "ZeroDivisionError: division by zero")] * 2
    assert not sg.compare("nb,c45", X, y, cv=2, store=store).failures
    assert not query(store, "SELECT * FROM failures")


@needs_fork
def test_twenty_kills_lose_no_finished_fold(store, fits):
    def compare(store):
        return sg.compare("nb,c45,knn", X, y, cv=5, n_repeats=20, store=store)

    expected, random = scores(compare(None)), np.random.default_rng(0)
    store_module.code_version()
    before = fits()
    for _ in range(20):
        moment, process = fits() + random.integers(1, 9), forked(lambda: compare(store))
        while fits() < moment and process.is_alive():
            time.sleep(0.001)
        time.sleep(random.uniform(0, 0.004))
        process.kill()
        process.join()
        assert process.exitcode in (-9, 0)
    finished = query(store, "SELECT * FROM outcomes")
    # A kill costs at most the fit that it interrupts.
    assert finished and fits() - before <= len(finished) + 20
    before = fits()
    assert scores(compare(store)).equals(expected)
    assert fits() - before == 300 - len(finished)
    assert query(store, "PRAGMA integrity_check") == [("ok",)]


@needs_fork
def test_two_processes_share_a_new_store(store, fits):
    expected = scores(sg.compare("nb,c45,knn", X, y, cv=5))
    store_module.code_version()
    pair = [
        forked(lambda models=models: sg.compare(models, X, y, cv=5, store=store))
        for models in ("nb,c45", "c45,knn")
    ]
    assert [process.join() or process.exitcode for process in pair] == [0, 0]
    before = fits()
    assert scores(sg.compare("nb,c45,knn", X, y, cv=5, store=store)).equals(expected)
    assert fits() == before


def test_a_store_of_the_first_schema_still_opens(store):
    shutil.copy(FIXTURE, store)
    with open_store(store) as opened:
        outcome = opened.get("a key")
    assert (outcome.predicted.tolist(), outcome.fit_seconds) == ([1, 0], 0.5)
    assert outcome.probabilities.tolist() == [[0.25, 0.75], [1, 0]]
    sg.compare("nb", X, y, cv=2, store=store)
    assert query(store, "SELECT count(*) FROM outcomes") == [(3,)]


@pytest.mark.parametrize("version", ["0.1.0", "0.2.0"])
def test_a_store_of_a_released_run_opens_whole_and_is_only_added_to(store, version):
    shutil.copy(FIXTURE.with_name(f"store-{version}.db"), store)
    rows = query(store, "SELECT * FROM outcomes")
    with open_store(store) as opened:
        outcomes = [opened.get(row[0]) for row in rows]
    assert [outcome.probabilities.shape for outcome in outcomes] == [(30, 3), (30, 3)]
    assert all((x.probabilities.argmax(axis=1) == x.predicted).all() for x in outcomes)
    sg.compare("nb", X, y, cv=3, store=store)
    assert set(rows) < set(query(store, "SELECT * FROM outcomes"))


def test_a_migration_that_is_cut_short_leaves_the_old_store(store, monkeypatch):
    content = shutil.copy(FIXTURE, store).read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr("secondguess.evaluation.experiments.store._checksum", lambda *_: 1 / 0)
        with pytest.raises(sg.DataError), open_store(store):
            pass
    assert store.read_bytes() == content
    with open_store(store) as opened:
        assert opened.get("a key").fit_seconds == 0.5
    assert query(store, "PRAGMA user_version") == [(2,)]


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE outcomes SET probabilities = zeroblob(length(probabilities)) WHERE rowid = 1",
        "UPDATE outcomes SET answers = 7 WHERE rowid = 1",
        "UPDATE outcomes SET fit_seconds = 99 WHERE rowid = 1",
        "DELETE FROM checksums WHERE rowid = 1",
    ],
)
def test_a_damaged_result_is_fitted_again_and_mended(damage, store, fits, caplog):
    expected = scores(sg.compare("nb", X, y, cv=2, store=store))
    query(store, damage)
    for _ in range(2):
        assert scores(sg.compare("nb", X, y, cv=2, store=store)).equals(expected) and fits() == 3
    assert caplog.text.count("1 damaged result") == 1


def test_of_200_stores_damaged_at_random_none_gives_a_wrong_result(store):
    def read(opened):
        outcomes = {key: opened.get(key) for (key,) in keys}
        return {
            (key, x.predicted.tobytes(), x.probabilities.tobytes(), x.fit_seconds)
            for key, x in outcomes.items()
            if x is not None
        }

    sg.compare("nb,c45", X, y, cv=5, store=store)
    keys, content = query(store, "SELECT key FROM outcomes"), store.read_bytes()
    with open_store(store) as opened:
        expected = read(opened)
    random, n_noticed = np.random.default_rng(0), 0
    for _ in range(200):
        damaged = np.frombuffer(content, np.uint8).copy()
        places = random.choice(np.flatnonzero(damaged), random.integers(1, 6))
        damaged[places] = random.integers(256, size=len(places))
        store.write_bytes(damaged.tobytes())
        found = set()
        with suppress(sg.DataError), open_store(store) as opened:
            found = read(opened)
        assert found <= expected
        n_noticed += found < expected
    assert len(expected) == 10 and n_noticed > 100


def test_the_timeout_is_given_by_keyword(store, monkeypatch):
    """Python 3.15 takes it no other way."""
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda file, *, timeout: connect(file, timeout=timeout))
    with open_store(store) as opened:
        assert opened.get("a key") is None


@pytest.mark.parametrize(
    "make, words",
    [
        (lambda path: X.to_csv(path), "not a database"),
        (lambda path: query(path, "CREATE TABLE accounts (id)"), "another program's"),
        (lambda path: query(shutil.copy(FIXTURE, path), "PRAGMA user_version = 9"), "Upgrade"),
    ],
)
def test_other_files_are_refused_and_left_alone(store, make, words):
    make(store)
    content = store.read_bytes()
    with pytest.raises(sg.DataError, match=words):
        sg.compare("nb", X, y, store=store)
    assert store.read_bytes() == content
