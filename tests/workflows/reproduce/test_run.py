import shutil

import numpy as np
import pandas as pd
import pytest
from support import SHARED, needs_shared, weka_predictions

from secondguess import DataError, OptionError
from secondguess.workflows.reproduce.protocol import BY_TABLE, MEANS
from secondguess.workflows.reproduce.run import reproduce

pytestmark = needs_shared
# Between them: an identifier, gaps, classes that a fold lacks, and ties of every kind.
TABLES = ["labor", "zoo", "glass", "audiology", "colic.orig"]


def folder_of(path, names):
    for name in names:
        shutil.copy(SHARED / "data" / "uci" / f"{name}.arff", path)
    return path


@pytest.fixture(scope="module")
def reproduction(tmp_path_factory):
    models = ",".join(weka_predictions("paper", "zoo").columns[3:])
    return reproduce(folder_of(tmp_path_factory.mktemp("uci"), TABLES), models)


def test_predictions_equal_wekas(reproduction):
    weka = pd.concat(weka_predictions("paper", name) for name in TABLES)
    for model in reproduction.accuracy:
        ours = np.concatenate([reproduction._runs[name].predictions(model) for name in TABLES])
        assert np.mean(ours == weka[model]) >= 0.999, model


def test_accuracies_equal_the_published_ones(reproduction):
    published = BY_TABLE.loc[TABLES].drop(columns=["logistic", "svm"])
    np.testing.assert_allclose(
        reproduction.accuracy.loc[TABLES, list(published)], published, atol=0.006
    )


def test_logistic_and_svm_are_within_a_row_of_the_published_figures(tmp_path):
    # Labor is separable, so its figure depends on the optimiser's path.
    names = ["heart-statlog", "labor"]
    accuracy = reproduce(folder_of(tmp_path, names), "logistic, SVM").accuracy
    np.testing.assert_allclose(accuracy, BY_TABLE.loc[names, ["logistic", "svm"]], atol=100 / 260)


def test_the_report_has_both_tables_with_published_figures_and_marks(reproduction):
    lines = [line.split() for line in str(reproduction).splitlines()]
    audiology = next(place for place, line in enumerate(lines) if line[:1] == ["audiology"])
    assert "60.57 -" in " ".join(lines[audiology]) and lines[audiology + 1][0] == "published"
    assert {"1:", "2:"} == {line[1] for line in lines if line[:1] == ["Table"]}


def test_the_quoted_figures_are_the_papers():
    reference = SHARED / "reference"
    assert BY_TABLE.equals(pd.read_csv(reference / "published-table2.csv", index_col="dataset"))
    for row in pd.read_csv(reference / "published-table1.csv").itertuples():
        pair = f"{row.assorter}+{row.rectifier}"
        assert (MEANS[pair], MEANS[f"{pair}+append"]) == (row.plain, row.append)
    assert BY_TABLE.mean().to_dict() == pytest.approx({m: MEANS[m] for m in BY_TABLE}, abs=0.006)


def test_files_match_in_any_case_and_missing_ones_are_named(tmp_path, caplog):
    (folder_of(tmp_path, ["colic.orig"]) / "colic.orig.arff").rename(tmp_path / "Colic.ORIG.ARFF")
    (tmp_path / "letter.arff").write_text("never read")
    frame = reproduce(tmp_path, "nb").to_frame()
    assert frame.round(2).to_dict("records") == [
        {"dataset": "Colic.ORIG", "model": "nb", "accuracy": 75.26}
    ]
    assert "lacks 32 of the paper's 33 tables: anneal.orig, anneal," in caplog.text


def test_bad_input(tmp_path):
    with pytest.raises(DataError, match=r"none of the paper's 33 tables.*datasets-UCI"):
        reproduce(tmp_path)
    with pytest.raises(DataError, match="is not a folder"):
        reproduce(tmp_path / "absent")
    with pytest.raises(OptionError, match=r"no model 'c45\+nb'"):
        reproduce(tmp_path, "c45+nb")


def test_table_1_has_only_the_rectifiers_that_were_run(tmp_path):
    report = str(reproduce(folder_of(tmp_path, ["iris"]), "aode, nb+c45+append"))
    assert ["assorter", "alone", "c45"] in [line.split() for line in report.splitlines()]
