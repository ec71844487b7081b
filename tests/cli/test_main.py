import io
import json
import os
import signal
import subprocess
import sys

import pandas as pd
import pytest
from support import SHARED, mixed_table, needs_shared

import secondguess as sg
from secondguess.cli.app import find_commands
from secondguess.cli.flags import split_commas
from secondguess.cli.main import run

COMMAND = [sys.executable, "-m", "secondguess"]
X, y = mixed_table(120)
X = X[["size", "colour", "noise"]]


@pytest.fixture
def file(tmp_path):
    X.assign(kind=y).to_csv(tmp_path / "table.csv", index=False)
    return tmp_path / "table.csv"


@pytest.fixture
def cli(capsys):
    return lambda *arguments: (run(list(map(str, arguments))), *capsys.readouterr())


def test_results_go_to_stdout_and_the_default_target_to_stderr(cli, file):
    status, out, err = cli("compare", file)
    assert (
        status == 0 and "aode+c45" in out and "corrected resampled t-test" in " ".join(out.split())
    )
    assert err == "The target is the last column, 'kind'. Choose another with --target.\n"


def test_csv_and_json_hold_the_librarys_figures(cli, file):
    flags = ["--models", "nb,vote(nb, c45)", "--target", "KIND", "--drop", "noise", "--seed", 3]
    table = sg.read_table(file)
    expected = sg.compare(flags[1], table[["size", "colour"]], table["kind"], random_state=3)
    as_csv = pd.read_csv(io.StringIO(cli("compare", file, *flags, "--format", "csv")[1]))
    as_json = pd.DataFrame(
        json.loads(cli("compare", file, *flags, "--format", "json")[1])["results"]
    )
    for frame in (as_csv, as_json):
        pd.testing.assert_frame_equal(frame.iloc[:, :-1], expected.to_frame().iloc[:, :-1])


@pytest.mark.parametrize(
    "flags, words",
    [
        (["--folds", 3, "--repeats", 2], "3 stratified folds, repeated 2 times"),
        (["--group", "colour"], "4 folds that keep each group whole"),
        (["--time", "noise"], "10 folds in time order"),
        (["--in-order", "--folds", 2], "2 folds in time order"),
        (["--metrics", "f1,auc", "--positive", "large"], "positive class is 'large', for F1, AUC"),
    ],
)
def test_validation_flags(cli, file, flags, words):
    assert words in " ".join(cli("compare", file, "--models", "nb", *flags)[1].split())


def test_a_test_file_matches_by_column_name(cli, file):
    test = file.with_name("test.csv")
    X.assign(kind=y, extra=1).iloc[:50, ::-1].to_csv(test, index=False)
    out = cli("compare", file, "--models", "c45", "--test", test, "--format", "json")[1]
    expected = sg.C45Classifier().fit(X, y.astype(str)).score(X[:50], y[:50])
    assert json.loads(out)["results"][0]["accuracy"] == pytest.approx(expected)


def test_arff_weights_count(cli, tmp_path):
    rows = "u,a\n" * 30 + "u,b,{9}\n" * 10
    file = tmp_path / "weighted.arff"
    file.write_text(f"@relation r\n@attribute x {{u}}\n@attribute c {{a,b}}\n@data\n{rows}")
    assert cli("compare", file, "--models", "nb")[1].startswith("The accuracy of nb is 75.00%.")


def test_tune_prints_its_winner_as_model_text(cli, file):
    flags = ["--model", "knn", "--option", "n_neighbors=3,90", "--format", "json"]
    found = json.loads(cli("tune", file, *flags)[1])
    assert found["best"] == "knn(n_neighbors=3)" and found["nested_score"] == found["best_score"]


@needs_shared
def test_reproduce_as_csv(cli, tmp_path):
    (tmp_path / "iris.arff").write_bytes((SHARED / "data" / "uci" / "iris.arff").read_bytes())
    out = cli("reproduce", tmp_path, "--models", "aode+c45+append,5nn", "--format", "csv")[1]
    assert pd.read_csv(io.StringIO(out)).round(2).to_dict("list") == {
        "dataset": ["iris", "iris"],
        "model": ["aode+c45+append", "5nn"],
        "accuracy": [94.0, 93.33],
    }


@pytest.mark.parametrize(
    "content, words",
    [
        (None, "bad.csv"),
        ("", "bad.csv"),
        ("a,b\n1,x\n2,y,3\n4,x\n", "line 3"),
        ("a,b\n1,x\n2,x\n", "only one class"),
        ("a,b\n1,x\ninf,y\n2,y\n", "'a'"),
        ("a\nx\ny\n", "at least one other column"),
        ("@relation r\n@attribute a real\n@attribute b {x,y}\n@data\n1,x\n2,z\n", "line 6"),
    ],
)
def test_bad_files(cli, tmp_path, content, words):
    file = tmp_path / ("bad.arff" if "@" in str(content) else "bad.csv")
    if content is not None:
        file.write_text(content)
    status, out, err = cli("compare", file)
    assert (status, out) == (2, "") and words in err.split("Error: ")[1]


@pytest.mark.parametrize(
    "arguments, words",
    [
        (["compare", "--models", "nb,[red]x"], "[red]x"),
        (["compare", "--target", "knid"], "Did you mean 'kind'"),
        (["compare", "--drop", "size,nose"], "table.csv: The table has no column 'nose'"),
        (["compare", "--target", "kind", "--drop", "Kind"], "cannot be dropped"),
        (["compare", "--jobs", 0], "--jobs"),
        (["compare", "--folds", 1], "--folds"),
        (["compare", "--format", "xml"], "--format"),
        (["compare", "--time", "noise", "--in-order"], "Choose one"),
        (["tune", "--model", "knn", "--option", "n_neighbors"], "NAME=VALUES"),
    ],
)
def test_bad_flags(cli, file, arguments, words):
    status, out, err = cli(*arguments, file)
    assert (status, out) == (2, "") and words in err


def test_lists_in_flags():
    assert split_commas(["a, b", '"c,d"']) == ("a", "b", "c,d")
    assert split_commas(['a\n"two\nlines"']) == ("a", "two\nlines")


def test_help_loads_nothing_heavy():
    commands = [[], *([name] for name in find_commands())]
    script = (
        "import sys; from secondguess.cli.main import run\n"
        f"assert not any(run([*words, '--help']) for words in {commands})\n"
        "assert not {'numpy', 'numba', 'sklearn', 'pandas'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True).stderr == b""


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_ctrl_c_stops_without_a_traceback(file):
    arguments = [*COMMAND, "compare", file, "--repeats", "1000"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"") and process.returncode == -signal.SIGINT


def test_a_closed_pipe_is_silent(file):
    arguments = [*COMMAND, "compare", file, "--models", "nb", "--target", "kind", "--format", "csv"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_nothing_slow_loads_before_ctrl_c_is_quiet():
    script = "import sys, secondguess.cli.main; print({'typer', 'logging'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
def test_closed_streams_count_as_empty():
    arguments = ["sh", "-c", '"$@" <&- >&-', "sh", *COMMAND, "inspect", "-"]
    ended = subprocess.run(arguments, capture_output=True, text=True)
    assert ended.returncode == 2 and ended.stderr.startswith("Error: Standard input is empty.")
