import multiprocessing
import os
import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest
from monitoring_support import chance_of_late, later, loan_model, loans

import secondguess as sg
from secondguess.cli.main import run
from secondguess.workflows.monitor.alarms import Precedent
from secondguess.workflows.monitor.columns import Change, Kind
from secondguess.workflows.monitor.history import Figure, PeriodKey, Run, open_history


@pytest.fixture
def path(tmp_path):
    return tmp_path / "watch.db"


def ask(path, query):
    with closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(query).fetchall()


def dump(path):
    with closing(sqlite3.connect(path)) as connection:
        return "\n".join(connection.iterdump())


def test_a_period_is_updated_when_its_labels_arrive(path):
    june, july = loans(700, 1, start=3648), loans(700, 2, start=4368)
    for rows in (july, june):
        watched = sg.monitor(loan_model(), rows.drop(columns="late"), history=path)
    assert watched.history["period"].tolist() == ["run 1", "run 2"]
    labels = july[["visit", "late"]][:500]
    shuffled = july.drop(columns="late").sample(frac=1, random_state=0)
    history = sg.monitor(loan_model(), shuffled, labels=labels, on="visit", history=path).history
    assert history["labelled"].tolist() == [500, 0]
    assert history["accuracy"][0] == sg.evaluate(loan_model(), july[:500]).scores["accuracy"]
    assert sg.monitor(loan_model(), shuffled, history=path).history["labelled"][0] == 500


def test_periods_go_by_their_dates_and_each_version_has_its_own_run(path):
    other = sg.train(loans(300), "late", model="nb", n_jobs=1).model
    june, july = loans(700, 1, start=3648), loans(700, 2, start=4368)
    for model, rows in [(loan_model(), july), (loan_model(), june), (other, july)]:
        history = sg.monitor(model, rows, time="day", history=path).history
    assert history["period"].tolist() == ["2024-06", "2024-07", "2024-07"]
    assert history["version"].tolist() == [loan_model().version_] * 2 + [other.version_]


def test_a_named_period_is_replaced_by_any_rows(path):
    for period, n_rows in [("June", 100), ("July", 100), ("June", 150)]:
        history = sg.monitor(loan_model(), later(n_rows), history=path, period=period).history
    assert history[["period", "rows"]].to_numpy().tolist() == [["June", 150], ["July", 100]]


def test_an_accepted_change_is_remembered_until_it_grows(path):
    def watch(shift, seed, **options):
        rows = later(1000, seed).assign(mood=lambda rows: rows["mood"] + shift)
        return sg.monitor(loan_model(), rows, history=path, **options)

    assert "--accept mood" in " ".join(str(watch(0.5, 1)).split())
    assert not watch(0.5, 1, accept="Mood").alarm and not watch(0.55, 2).alarm
    grown = watch(1.2, 3, accept="mood")  # As a scheduled job would give it, each time.
    assert grown.alarm and "It was accepted with a harm of" in " ".join(str(grown).split())
    size = grown.to_frame()["harm"][0]
    assert not watch(1.2, 3, accept=f"mood={size:.1%}").alarm
    broken = later(1000).assign(mood=lambda rows: rows["mood"].mask(rows.index % 3 == 0))
    assert sg.monitor(loan_model(), broken, history=path).next_step == "mend"
    assert watch(0.5, 4, accept={"mood": 0}).alarm


def test_an_accepted_score_is_remembered_until_it_falls_further(path):
    def watch(every, seed, **options):
        rows = loans(2000, seed, start=3000)
        rows.loc[::every, "late"] = rows["late"].map({"yes": "no", "no": "yes"})
        return sg.monitor(loan_model(), rows, history=path, **options).alarm

    assert [watch(8, 1), watch(8, 1, accept="score"), watch(8, 2), watch(3, 3)] == [1, 0, 0, 1]


def test_it_holds_no_value_of_the_table(path):
    rows = loans(500, 1, start=3000).assign(plan="platinum-x", income=987654.0)
    assert "platinum-x" in str(sg.monitor(loan_model(), rows, history=path))
    assert "plan" in dump(path) and "platinum" not in dump(path) and "987654" not in dump(path)
    assert ask(path, "PRAGMA user_version") == [(1,)]


def a_run(name):
    figures = [Figure("accuracy", "accuracy", "share", False, score=0.5)] * 3
    return Run(PeriodKey(name, True, name, None, None, None, 1), "v", "late", figures=figures)


def die_in_writing(path):
    with open_history(path) as history:
        history._connection.execute("PRAGMA cache_size = 1")  # So that it reaches the file.
        for name in ["kept", *(f"{number} " * 500 for number in range(20))]:
            history.record(a_run(name))
        os.kill(os.getpid(), signal.SIGKILL)


@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_killed_run_leaves_it_whole(path):
    with open_history(path) as history:
        history.record(a_run("kept"))
    before, size = dump(path), path.stat().st_size
    child = multiprocessing.get_context("fork").Process(target=die_in_writing, args=[path])
    child.start()
    child.join()
    assert child.exitcode == -signal.SIGKILL and path.stat().st_size > size
    with open_history(path) as history:
        assert len(history.runs()) == 1
    assert dump(path) == before and ask(path, "PRAGMA integrity_check") == [("ok",)]


def test_runs_at_once_are_all_kept(path):
    def record(number):
        with open_history(path) as history:
            history.record(a_run(str(number % 10)))

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(record, range(20)))
    assert ask(path, "SELECT count(DISTINCT run), count(*) FROM figures") == [(10, 30)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"x", "not a database"),
        (b"id,late\n1,yes\n", "not a database"),
        (["CREATE TABLE runs (x)"], "another program's"),
        ([f"PRAGMA application_id = {int.from_bytes(b'2ndG')}"], "holds no history"),
        ([f"PRAGMA application_id = {int.from_bytes(b'2ndH')}", "PRAGMA user_version = 9"], "Upgr"),
    ],
)
def test_another_file_is_refused_untouched(content, message, path):
    if isinstance(content, bytes):
        path.write_bytes(content)
    for statement in content if isinstance(content, list) else ():
        ask(path, statement)
    before = path.read_bytes()
    with pytest.raises(sg.DataError, match=message):
        sg.monitor(loan_model(), later(50), history=path)
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_model_of_another_target_is_refused(path):
    sg.monitor(loan_model(), later(50), history=path)
    other = sg.train(loans(100), "plan", model="nb", n_jobs=1).model
    with pytest.raises(sg.DataError, match="predicts 'late'"):
        sg.monitor(other, loans(50), history=path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"accept": "incom"}, "Did you mean 'income'"),
        ({"accept": "income=much"}, "such as 5%"),
        ({"accept": "score=0.8"}, "one of 'accuracy', 'log_loss'"),
        ({"period": "June"}, "Add --history"),
        ({"history": "postgresql://db/watch"}, "SQLite file"),
    ],
)
def test_a_bad_option_is_named(options, message):
    with pytest.raises(sg.OptionError, match=message):
        sg.monitor(loan_model(), later(50), **options)


def test_the_command_fails_only_until_the_change_is_accepted(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    sg.save(loan_model(), "model.sg")
    later(800).assign(mood=lambda rows: rows["mood"] + 1).to_csv("june.csv", index=False)
    command = ["monitor", "model.sg", "june.csv", "--history", "watch.db", "--fail-on-alarm"]
    assert [run(command), run([*command, "--accept", "mood"]), run(command)] == [3, 0, 0]
    assert ask(path, "SELECT period FROM runs") == [("june.csv",)]


def test_a_change_that_labels_have_cleared_is_no_alarm_in_later_months(path):
    def watch(seed, has_labels=False, is_worse=False, **shifts):
        rows = loans(2000, seed, start=3000)
        rows = rows.assign(**{name: rows[name] + shift for name, shift in shifts.items()})
        is_late = np.random.default_rng(seed + 99).random(len(rows)) < chance_of_late(rows)
        rows["late"] = np.where(is_late ^ (is_worse & (rows.index % 4 == 0)), "yes", "no")
        rows = rows if has_labels else rows.drop(columns="late")
        return sg.monitor(loan_model(), rows, history=path, period=f"month {seed}")

    alike = {"income": 8, "mood": 0.4}  # Together they leave the base rate as it was.
    assert watch(1, **alike).next_step == "label" and not watch(1, True, **alike).alarm
    assert "much as in month 1" in watch(2, **alike)._document().finding
    assert watch(3, income=8, mood=1.5).next_step == "label"
    assert watch(4, True, True, **alike).next_step == "correct"
    assert watch(5, **alike).next_step == "label"


def test_a_precedent_covers_no_change_in_another_column():
    def change(column, harm):
        return Change(column, Kind.DISTRIBUTION, "", 0.1, harm=harm)

    precedent = Precedent("June", 0.05, frozenset({"heat"}))
    assert precedent.covers([change("heat", 0.09), change("wind", 0.005)], 0.01)
    assert not precedent.covers([change("wind", 0.02)], 0.01)
