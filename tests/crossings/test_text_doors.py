"""A model that reads text, through every door and every way to ship."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from crossings import cases

import secondguess as sg


def with_text(target, part):
    rows, random = cases.rows(target, part), np.random.default_rng(len(part))
    is_high = rows["y"] > 6 if target == "numbers" else rows["y"] == "yes"
    filler = ["the", "café", "was", "東京", '"so"', "a, b;", "12", "Today.", "line\nbreak"]
    words = ([["Poor!", "GREAT,"][x], *random.choice(filler, 6)] for x in is_high)
    notes = pd.Series([" ".join(random.permutation(x)) for x in words])
    return rows.assign(note=notes.mask(rows.index % 11 == 0))


@cache
def trained(target, ngrams):
    rows = with_text(target, "training")
    return sg.train(rows, "y", effort="quick", ngrams=ngrams, n_jobs=1).model


def predicted(model, rows):
    return cases.predict(cases.Case(model, None), rows, None)["prediction"]


@pytest.mark.parametrize("target", cases.TARGETS)
def test_every_door_gives_the_same(target, tmp_path):
    model, rows = trained(target, "all"), with_text(target, "reference")
    expected = predicted(model, rows)
    assert predicted(model, rows.assign(note=rows["note"].shift())) != pytest.approx(expected)
    assert [predicted(model, rows[x : x + 1])[0] for x in range(3)] == pytest.approx(expected[:3])
    for door in [*cases.DOORS, cases.sqlite]:
        found = predicted(model, door(rows, tmp_path / "rows"))
        assert found == pytest.approx(expected, abs=2e-6), door.__name__


@pytest.mark.parametrize("way", cases.SHIPPING, ids=lambda way: way.__name__)
@pytest.mark.parametrize("ngrams", ["all", "words"])
@pytest.mark.parametrize("target", cases.TARGETS)
def test_every_way_to_ship_predicts_the_same(target, ngrams, way, tmp_path):
    model, rows = trained(target, ngrams), with_text(target, "reference").drop(columns="y")
    assert "Read 'note' by" in model.describe()
    if way is cases.onnx and ngrams == "all":
        with pytest.raises(sg.DataError, match=r"'note' as free text.*serve.*--ngrams words"):
            way(model, rows, tmp_path)
    else:
        expected = predicted(model, rows)
        assert list(way(model, rows, tmp_path)) == pytest.approx(expected, rel=1e-5, abs=2e-6)


@pytest.mark.parametrize("n_rows", [0, 1, 1300])
def test_an_exported_file_takes_any_number_of_texts(n_rows):
    from onnx_support import exported, feed

    model, rows = trained("numbers", "words"), with_text("numbers", "new")
    session, picked = exported(model), np.random.default_rng(0).integers(len(rows), size=n_rows)
    (found,) = session.run(None, feed(session, rows.iloc[picked]))
    np.testing.assert_allclose(found, model.predict(rows)[picked], rtol=1e-5)


def _findings(model, new, labelled):
    return {
        "reasons": sg.predict(model, new, reasons=3).filter(like="reason").to_csv(),
        "words": sg.explain(model, new, samples=2, n_jobs=1).words["words"].tolist(),
        "changes": sg.monitor(model, labelled).to_frame()["detail"].tolist(),
        "audit": str(sg.audit(model, labelled, "y")).splitlines()[0],
    }


@pytest.mark.parametrize("target", cases.TARGETS)
def test_every_workflow_finds_the_same_words_by_a_file_as_by_a_frame(target, tmp_path):
    model, rows = trained(target, "all"), with_text(target, "reference")
    changed = rows.assign(note=rows["note"].str.replace("GREAT", "épatant"))
    expected = _findings(model, rows[:30], changed)
    assert "note has 'great" in expected["reasons"]
    assert "épatant" in expected["changes"][0]
    paths = cases.csv(rows[:30], tmp_path / "new"), cases.csv(changed, tmp_path / "changed")
    assert _findings(model, *paths) == expected


@pytest.mark.parametrize("target", cases.TARGETS)
def test_a_correction_by_words_ships_every_way(target, tmp_path):
    said = 5.0 if target == "numbers" else "no"
    labelled, rows = (with_text(target, x).assign(said=said) for x in ("training", "reference"))
    options = {"predicted": "said", "ngrams": "words", "effort": "quick", "n_jobs": 1}
    model = sg.correct(None, labelled, "y", **options).model
    expected = predicted(model, rows := rows.drop(columns="y"))
    assert predicted(model, rows.assign(note=rows["note"].shift())) != pytest.approx(expected)
    for way in cases.SHIPPING:
        found = list(way(model, rows, tmp_path))
        assert found == pytest.approx(expected, rel=1e-5, abs=2e-6), way.__name__


@pytest.mark.parametrize("target", cases.TARGETS)
def test_a_model_that_embeds_text_ships_every_way_but_onnx(target, tmp_path):
    from table.text.test_embeddings import write_encoder

    options = {"model": "linear" if target == "numbers" else "logistic", "n_jobs": 1}
    encoder, rows = write_encoder(tmp_path / "encoder"), with_text(target, "reference")
    model = sg.train(with_text(target, "training"), "y", embed=encoder, **options).model
    expected = pytest.approx(predicted(model, rows := rows.drop(columns="y")), rel=1e-5, abs=2e-6)
    assert predicted(model, cases.semicolons(rows, tmp_path / "rows")) == expected
    for way in cases.SHIPPING[:-1]:
        assert list(way(model, rows, tmp_path)) == expected, way.__name__
    with pytest.raises(sg.DataError, match="no --embed"):
        cases.onnx(model, rows, tmp_path)
