import json

import numpy as np
import pandas as pd
import pytest
from monitoring_support import later, loan_model, loans, scored

import secondguess as sg
from secondguess.cli.main import run
from secondguess.io.datasets import Dataset
from secondguess.workflows.monitor import sampling


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sg.save(loan_model(), "model.sg")
    new = later(1200)
    new["billed"] = pd.date_range("2025-01-01", periods=120).repeat(10).strftime("%d/%m/%Y")
    new.to_csv("same.csv", index=False)
    new.loc[900:, "income"] *= 100
    new.to_csv("cents.csv", index=False)


def test_the_exit_status_tells_of_an_alarm_only_if_asked(files):
    runs = [["cents.csv"], ["same.csv", "--fail-on-alarm"], ["cents.csv", "--fail-on-alarm"]]
    assert [run(["monitor", "model.sg", *arguments]) for arguments in runs] == [0, 0, 3]


@pytest.mark.parametrize("label", ["yes", None])
def test_labels_in_the_new_rows_are_used(files, capsys, label):
    new = pd.read_csv("same.csv")
    new[loan_model().target_.name] = label
    new.to_csv("labelled.csv", index=False)
    assert run(["monitor", "model.sg", "labelled.csv"]) == 0
    assert ("labelled rows" in capsys.readouterr().out) == bool(label)


def test_periods_show_when_a_change_began(files, capsys):
    assert run(["monitor", "model.sg", "cents.csv", "--time", "Billed", "--format", "json"]) == 0
    periods = pd.DataFrame(json.loads(capsys.readouterr().out)["periods"])
    assert periods["period"].tolist() == ["2025-01", "2025-02", "2025-03", "2025-04"]
    assert periods["rows"].tolist() == [310, 280, 310, 300]
    assert periods["changed"].tolist() == [[], [], [], ["income"]]
    assert periods["accuracy"].isna().tolist() == periods["alarm"].tolist()
    in_order = sg.monitor("model.sg", "cents.csv", time=True).periods
    assert in_order["period"][in_order["alarm"]].tolist()[-1] == "1081 to 1200"


def test_a_files_sample_is_uniform_whatever_its_batches(monkeypatch):
    monkeypatch.setattr(sampling, "MAX_SAMPLED", 500)
    frame = pd.DataFrame({"n": np.arange(10_000)})

    def draw(size):
        parts = (frame[at : at + size].reset_index(drop=True) for at in range(0, 10_000, size))
        batches = (Dataset(part, None, frame=part) for part in parts)
        return sampling.draw_sample(batches, True, np.random.default_rng(0))

    whole, pieces = draw(10_000), draw(300)
    pd.testing.assert_frame_equal(whole.X, pieces.X)
    assert (pieces.n_rows, len(pieces.X)) == (10_000, 500)
    assert pieces.X["n"].tolist() == pieces.X.index.tolist()
    assert pieces.X["n"].mean() == pytest.approx(5000, abs=400)


@pytest.mark.parametrize("n_rows", [1, 2, 35])
def test_a_few_rows_and_empty_columns_give_a_report(n_rows):
    new = later(n_rows).assign(income=np.nan, plan=None)
    found = sg.monitor(loan_model(), new, time="day")
    assert found.alarm or n_rows < 35
    assert json.loads(found.to_json())["rows"] == n_rows


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model.sg", "same.csv", "--to-label", "5"], "Add -o"),
        (["model.sg", "same.csv", "-o", "rows.csv"], "Add --to-label"),
        (["model.sg", "same.csv", "--to-label", "5", "-o", "same.csv"], "would overwrite"),
        (["model.sg", "same.csv", "--time", "plan"], "neither dates nor numbers"),
        (["model.sg", "same.csv", "--drop", "late"], "Add --reference"),
        (["same.csv", "--predicted", "plan"], "--reference"),
        (["same.csv", "--reference", "cents.csv", "--probabilities", "income"], "from 0 to 1"),
    ],
)
def test_bad_options_name_the_remedy(files, capsys, arguments, message):
    assert run(["monitor", *arguments]) == 2
    assert message in capsys.readouterr().err


def test_the_rows_to_label_never_overwrite_the_file_of_costs(files):
    model = sg.load("model.sg")
    pd.DataFrame([[0, 1], [5, 0]], model.classes_, model.classes_).to_csv("costs.csv")
    with pytest.raises(sg.OptionError, match="would overwrite costs"):
        sg.monitor(model, "same.csv", costs="costs.csv", to_label=5, output="costs.csv")


def test_given_answers_are_read_from_files(files, capsys):
    scored(loans(1000)).to_csv("old.csv", index=False)
    scored(pd.read_csv("cents.csv")).to_csv("new.csv", index=False)
    flags = ["--reference", "old.csv", "--probabilities", "p(yes)", "--format", "json"]
    assert run(["monitor", "new.csv", *flags]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["changed"] == ["income"]
    assert "taken from 'late'" in printed.err


def test_a_model_with_no_profile_holds_no_rows_and_takes_a_reference(files, capsys):
    loans(400).to_csv("old.csv", index=False)
    for name, flags in {"with.sg": [], "without.sg": ["--no-profile"]}.items():
        assert run(["train", "old.csv", "--model", "logistic", "-o", name, *flags]) == 0
    assert "holds training rows" not in capsys.readouterr().err
    assert sg.load("without.sg").profile_ is sg.load("without.sg").fingerprint_ is None
    pd.testing.assert_frame_equal(*(sg.predict(x, "same.csv") for x in ("with.sg", "without.sg")))
    with pytest.raises(sg.DataError, match="--reference"):
        sg.monitor("without.sg", "cents.csv")
    assert sg.monitor("without.sg", "cents.csv", reference="same.csv").changed == ["income"]
    assert run(["train", "old.csv", "--model", "knn", "--no-profile", "-o", "knn.sg"]) == 0
    assert "holds training rows" in capsys.readouterr().err
