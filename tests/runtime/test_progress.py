import pytest
from support import mixed_table

import secondguess as sg
from secondguess.runtime import progress

X, y = mixed_table(60)
MODEL = sg.MLPClassifier(n_networks=1, max_iter=3)


@pytest.fixture
def terminal(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")


@pytest.fixture
def slow(monkeypatch):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)


def test_long_training_shows_its_epochs_and_loss_on_a_terminal(terminal, slow, capsys):
    MODEL.fit(X, y)
    out, err = capsys.readouterr()
    assert not out and "3/3" in err and f"loss {MODEL.loss_curve_[-1]:.4f}" in err


def test_members_stay_quiet(terminal, slow, capsys):
    sg.BaggingClassifier(MODEL, n_estimators=2, n_jobs=1).fit(X, y)
    assert capsys.readouterr() == ("", "")


def test_a_file_gets_no_bar(slow, capsys):
    MODEL.fit(X, y)
    assert capsys.readouterr() == ("", "")
