import io
import json

import numpy as np
import pandas as pd
import pytest

import secondguess as sg
from secondguess.cli.main import run

KINDS = np.repeat(["cat", "<i>cow</i>"], [40, 20])
ANIMALS = pd.DataFrame(
    {
        "id": np.arange(60),
        "kg": np.where(KINDS == "cat", 4, 500) + np.arange(60) % 3,
        "food": np.where(KINDS == "cat", "fish", "$grass$"),
        "kind": KINDS,
    }
)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ANIMALS.to_csv("animals.csv", index=False)
    return lambda *flags: (run(["cluster", "animals.csv", *map(str, flags)]), *capsys.readouterr())


def test_describes_clusters_and_holds_them_against_a_hidden_column(cli, tmp_path):
    status, out, err = cli("--target", "kind", "--report", "out.html")
    assert status == 0 and "Dropped 'id'" in err and "fitted to 'kg', 'food'." in out
    assert out.startswith("The 60 rows fall into 2 clusters, of 40 and 20 rows.")
    assert "agreement with kind is 1.00" in out and "food = fish: 100%, against 67% overall" in out
    page = (tmp_path / "out.html").read_text()
    assert page.count("<svg") >= 2 and "<i>cow" not in page


def test_every_format_gives_the_librarys_cluster_for_each_row(cli):
    flags = ["--clusters", 3, "--shape", "3x4", "--drop", "kind"]
    expected = sg.SelfOrganizingMap(3, shape=(3, 4)).fit_predict(ANIMALS[["kg", "food"]]).tolist()
    as_csv = pd.read_csv(io.StringIO(cli(*flags, "--format", "csv", "-o", "out.csv")[1]))
    as_json = json.loads(cli(*flags, "--format", "json")[1])
    assert as_csv["cluster"].tolist() == [row["cluster"] for row in as_json["results"]] == expected
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), ANIMALS.assign(cluster=expected))


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--shape", "big"], "such as 10x15"),
        (["--shape", "900x900"], "at most 4,096"),
        (["--clusters", 61], "61 clusters need as many rows"),
        (["--drop", "id,kg,food,kind"], "No column is left"),
        (["--target", "kin"], "Did you mean 'kind'"),
        (["--output", "animals.csv"], "would overwrite"),
        (["--output", "out.png"], "cannot be written as '.png'"),
    ],
)
def test_bad_input_exits_2_with_the_cause(cli, flags, message):
    status, out, err = cli(*flags)
    assert (status, out) == (2, "") and message in err
