"""From a file to a saved model and its predictions."""

import io
import json
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import SHARED, mixed_table, needs_shared

import secondguess as sg
from secondguess.cli.main import run
from secondguess.io import sources
from secondguess.workflows.train import table_parts

X, y = mixed_table(600)
TABLE = X.assign(id=[f"{row:05}x" for row in range(600)], kind=y)
OLD, NEW = TABLE[:400], TABLE[400:]


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    def command(*arguments, status=0):
        ended = run(list(map(str, arguments)))
        out, err = capsys.readouterr()
        assert ended == status, err
        return SimpleNamespace(out=out, err=err, words=" ".join(out.split()))

    monkeypatch.chdir(tmp_path)
    OLD.to_csv("old.csv", index=False)
    NEW.to_csv("new.csv", index=False)
    return command


@pytest.fixture
def predict(cli):
    def answers(table, *flags):
        table.to_csv("rows.csv", index=False)
        return pd.read_csv(io.StringIO(cli("predict", "model.sg", "rows.csv", *flags).out))

    cli("train", "old.csv", "--model", "logistic")
    return answers


def test_inspect_counts_as_pandas_does(cli):
    table = pd.concat([OLD, OLD[:7]])
    table.to_csv("twins.csv", index=False)
    found = json.loads(cli("inspect", "twins.csv", "--format", "json").out)
    columns = pd.DataFrame(found["results"]).set_index("column")
    assert columns["gaps"].to_dict() == table.drop(columns="kind").isna().sum().to_dict()
    assert columns["distinct"].to_dict() == table.drop(columns="kind").nunique().to_dict()
    assert found["classes"] == table["kind"].value_counts().to_dict()
    assert (found["repeated_rows"], found["leaks"]) == (7, [])


def test_inspect_and_train_warn_of_columns_that_give_the_target_away(cli):
    codes = OLD["kind"].cat.codes
    leaky = OLD.assign(amount=codes + OLD["noise"], label=codes.map({0: None, 1: "m", 2: "l"}))
    leaky.to_csv("leaky.csv", index=False)
    flags = ["leaky.csv", "--target", "kind"]
    assert "'label' and 'amount' may give the target away" in cli("inspect", *flags).words
    assert "Warning: 'amount' alone gives" in cli("train", *flags, "--model", "nb").err


def test_a_continuous_target_is_a_number_and_no_classifier_takes_it(cli):
    assert "to predict the number 'size'" in cli("inspect", "old.csv", "--target", "size").words
    assert "'size'" in cli("train", "old.csv", "--target", "size", "--model", "nb", status=2).err


def test_train_expects_what_evaluate_then_finds(cli):
    trained = cli("train", "old.csv", "--format", "json")
    expected = json.loads(trained.out)["results"][0]
    assert "Dropped 'id'" in trained.err
    assert expected["baseline"] == pytest.approx(OLD["kind"].value_counts(normalize=True).max())
    found = json.loads(cli("evaluate", "model.sg", "new.csv", "--format", "json").out)
    accuracy = found["results"][0]
    assert accuracy["low"] < expected["expected"] < accuracy["high"]
    assert not any("trained on" in note for note in found["notes"])
    assert "trained on about 100%" in cli("evaluate", "model.sg", "old.csv").words


def test_predictions_are_the_librarys_in_the_files_order(predict):
    found = predict(NEW, "--keep", "ID", "--probabilities")
    model = sg.LogisticClassifier().fit(X[:400], y[:400])
    assert list(found) == ["id", "prediction", "confidence", "p(large)", "p(medium)", "p(small)"]
    assert found["id"].tolist() == NEW["id"].tolist()
    assert found["prediction"].tolist() == model.predict(X[400:]).tolist()
    np.testing.assert_allclose(found.iloc[:, 3:], model.predict_proba(X[400:]), atol=1e-3)


def test_columns_match_by_name_and_a_row_alone_gets_the_same(predict):
    expected = predict(NEW)
    shuffled = NEW.iloc[:, ::-1].rename(columns=str.upper).drop(columns="KIND").assign(extra=1)
    pd.testing.assert_frame_equal(predict(shuffled), expected)
    gap = int(NEW["colour"].isna().argmax())
    assert predict(NEW[gap : gap + 1]).iloc[0].tolist() == expected.iloc[gap].tolist()


def test_a_dropped_identifier_need_not_be_in_the_new_file(predict):
    pd.testing.assert_frame_equal(predict(NEW.drop(columns="id")), predict(NEW))


def test_a_missing_column_is_named_and_unseen_values_are_counted(cli, predict):
    NEW.drop(columns="size").to_csv("short.csv", index=False)
    assert "no column 'size'" in cli("predict", "model.sg", "short.csv", status=2).err
    NEW.assign(colour=["pink"] * 3 + ["red"] * 197).to_csv("pink.csv", index=False)
    assert "in 3 rows, such as 'pink'" in cli("predict", "model.sg", "pink.csv").err


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_labels_that_look_like_formulas_stay_text_and_read_back(cli, suffix):
    labels = {"small": "=1+1", "medium": "-", "large": "@x"}
    OLD.assign(kind=OLD["kind"].map(labels)).to_csv("odd.csv", index=False)
    cli("train", "odd.csv", "--model", "nb")
    cli("predict", "model.sg", "new.csv", "-o", f"out.{suffix}")
    assert set(sg.read_table(f"out.{suffix}")["prediction"]) == set(labels.values())
    assert "\n=" not in cli("predict", "model.sg", "new.csv").out


def test_batches_change_no_output(cli, predict, monkeypatch):
    commands = [
        ("predict", "model.sg", "new.csv", "--format", format) for format in ("csv", "json")
    ] + [("evaluate", "model.sg", "new.csv")]
    whole = [cli(*command).out for command in commands]
    monkeypatch.setattr(sources, "PIECE_SIZE", 2000)
    assert [cli(*command).out for command in commands] == whole
    assert len(json.loads(whole[1])) == len(NEW)


def test_a_threshold_is_saved_and_decides_the_answers(cli, predict):
    cli("train", "old.csv", "--model", "nb", "--positive", "LARGE", "--threshold", 0.1)
    found = predict(NEW, "--probabilities")
    assert found["prediction"].eq("large").equals(found["p(large)"] >= 0.1)
    assert found["p(large)"].between(0.1, 0.3).any()


def test_a_costly_miss_lowers_the_threshold(cli):
    flags = ["old.csv", "--model", "nb", "--positive", "large", "--format", "json", "--costs"]
    low, high = (json.loads(cli("train", *flags, x).out)["threshold"] for x in ("9,1", "1,9"))
    assert low < 0.4 < high


def test_a_large_file_is_counted_in_batches_or_sampled(cli, monkeypatch):
    monkeypatch.setattr(table_parts, "LARGE_BYTES", 1000)
    monkeypatch.setattr(sources, "PIECE_SIZE", 4000)
    monkeypatch.setattr("secondguess.io.sampling.SAMPLE_ROWS", 100)
    assert "counted all 400 rows" in cli("train", "old.csv", "--model", "aode").words
    assert sg.load("model.sg").estimator_.class_totals_.sum() == 400
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=120_000))
    assert "So it learns from 100." in cli("train", "old.csv", "--model", "c45").err
    assert "from 100 rows" in cli("train", "old.csv", "--model", "c45", "--sample", 100).words


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train old.csv -o old.csv", "would overwrite"),
        ("train old.csv -o new.csv", "not a table"),
        ("train old.csv -o nowhere/model.sg", "folder that exists"),
        ("train old.csv --threshold 0.2", "Give --positive"),
        ("train old.csv --threshold 2", "between 0 and 1"),
        ("train old.csv --threshold auc", "between 0 and 1"),
        ("train old.csv --costs 5", "such as 5,1"),
        ("train old.csv --positive huge", "not one of the target's"),
        ("predict new.csv new.csv", "new.csv"),
        ("predict model.sg new.csv -o new.csv", "would overwrite"),
        ("predict model.sg new.csv --keep nothing", "--keep takes column names"),
        ("evaluate model.sg new.csv --target id", "but training had"),
    ],
)
def test_bad_input_names_its_cause(cli, predict, arguments, message):
    assert message in cli(*arguments.split(), status=2).err


@needs_shared
def test_adults_test_labels_get_a_message_with_both_spellings(cli):
    large = SHARED / "data" / "large"
    cli("train", large / "adult-train.csv.gz", "--no-header", "--model", "nb")
    message = cli("evaluate", "model.sg", large / "adult-test.csv.gz", status=2).err
    assert "'>50K.'" in message and "'>50K'" in message


@needs_shared
@pytest.mark.parametrize(
    ("file", "target", "leaks"),
    [
        ("large/weatherAUS.csv.gz", "RainTomorrow", ["RISK_MM"]),
        ("messy/Telco_customer_churn.xlsx", "Churn Label", ["Churn Value", "Churn Reason"]),
        ("messy/penguins-raw.csv", "Species", []),
        ("messy/titanic.csv", "survived", []),
    ],
)
def test_real_leaks_are_found_and_no_others(cli, file, target, leaks):
    found = cli("inspect", SHARED / "data" / file, "--target", target, "--format", "json")
    assert json.loads(found.out)["leaks"] == leaks


def test_whole_classes_stay_whole_beside_a_gap(cli):
    OLD.assign(kind=OLD["kind"].cat.codes.mask(OLD.index == 3)).to_csv("gap.csv", index=False)
    cli("train", "gap.csv", "--model", "nb")
    header = cli("predict", "model.sg", "new.csv", "--probabilities").out.splitlines()[0]
    assert header == "prediction,confidence,p(0),p(1),p(2)"


def test_classes_that_are_dates_can_be_scored(cli):
    for name, table in {"old.csv": OLD, "new.csv": NEW}.items():
        months = table["kind"].cat.rename_categories(["2024-01", "2024-02", "2024-03"])
        table.assign(kind=months).to_csv(f"dated-{name}", index=False)
    scores = []
    for prefix in ("", "dated-"):
        cli("train", f"{prefix}old.csv", "--model", "nb")
        out = cli("evaluate", "model.sg", f"{prefix}new.csv", "--format", "json").out
        scores.append(json.loads(out)["results"][0])
    assert scores[0] == scores[1]
    assert len(cli("predict", "model.sg", "new.csv").out.splitlines()) == len(NEW) + 1


def test_the_positive_class_may_be_absent_from_the_scored_rows(cli, predict):
    NEW[NEW["kind"] != "large"].to_csv("some.csv", index=False)
    assert (
        "those of 'large'" in cli("evaluate", "model.sg", "some.csv", "--positive", "large").words
    )


def test_a_column_that_arrives_empty_is_pointed_out(cli, predict):
    NEW.assign(size=None, id=None).to_csv("blank.csv", index=False)
    assert "No row has a value for 'size', which" in cli("predict", "model.sg", "blank.csv").err


def test_outputs_that_say_the_same_thing_twice(cli, predict, tmp_path):
    printed = cli("predict", "model.sg", "new.csv", "-o", "-").out
    cli("predict", "model.sg", "new.csv", "-o", "out.csv", "--format", "csv")
    assert printed == (tmp_path / "out.csv").read_text() and not (tmp_path / "-").exists()


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["predict", "new.csv", "model.sg"], "The model comes first"),
        (["inspect", "model.sg"], "is a saved model"),
        (["train", "old.csv", "-o", "-"], "must name a file"),
        (["train", "old.csv", "--threshold", "130%"], "a probability between 0 and 1"),
        (["train", "old.csv", "--drop", "id", "--as-is", "id"], "for --drop and --as-is"),
        (["train", "old.csv", "--text", "id", "--as-is", "id"], "for --as-is and --text"),
        (["inspect", "old.csv", "--date-order", "ymd"], "--date-order"),
    ],
)
def test_slips_are_named(cli, predict, arguments, words):
    assert words in cli(*arguments, status=2).err


@pytest.mark.parametrize("command", ["train", "cluster"])
def test_a_folder_that_takes_no_file_is_refused_before_reading(cli, monkeypatch, command):
    def refuse(**_):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr("tempfile.TemporaryFile", refuse)
    assert "Permission denied" in cli(command, "absent.csv", "-o", "out", status=2).err


def test_long_classes_are_numbered_in_the_confusion_matrix(cli):
    names = OLD["kind"].cat.rename_categories(lambda name: f"{name} of a rather wordy description")
    OLD.assign(kind=names).to_csv("wordy.csv", index=False)
    cli("train", "wordy.csv", "--model", "nb")
    shown = cli("evaluate", "model.sg", "wordy.csv")
    assert "true class (1) (2) (3)" in shown.words and "(1) large of a rather" in shown.words
    assert max(map(len, shown.out.splitlines())) <= 100


def test_a_name_with_a_comma_is_dropped_in_quotes(cli):
    OLD.rename(columns={"size": "size, cm"}).to_csv("comma.csv", index=False)
    assert "double quotes" in cli("inspect", "comma.csv", "--drop", "size, cm", status=2).err
    assert "size" not in cli("inspect", "comma.csv", "--drop", '"size, cm"').out
