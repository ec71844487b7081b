"""Corrections read text as training does."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from support import require_onnx
from text_support import requests, require_encoder, trained

import secondguess as sg
from secondguess.cli.main import run

QUICK = {"effort": "quick", "n_jobs": 1}


def answered(n_rows, seed, script="english"):
    """By a vendor that cannot tell two of the teams apart."""
    rows = requests(n_rows, seed, script)[["note", "age", "team"]]
    return rows.assign(said=rows["team"].replace("shipping", "billing"))


def test_a_vendor_is_corrected_by_words_whose_endings_are_new(tmp_path):
    sg.correct(None, answered(300, 0), "team", predicted="said", output=tmp_path / "m.sg", **QUICK)
    new = answered(200, 1)
    new["note"] = new["note"].str.replace("delivery", "deliveries").str.replace("refund", "refunds")
    found = sg.predict(tmp_path / "m.sg", new, reasons=1)
    assert (found["prediction"] == new["team"]).mean() > 0.95
    assert found["reason 1"][new["team"] == "shipping"].str.contains("has '.*deliveries").all()


def test_a_corrected_model_is_monitored_by_words_in_any_script():
    fix = sg.correct(None, answered(400, 0, "thai"), "team", predicted="said", **QUICK)
    new = answered(300, 1, "thai")
    assert fix.model.score(new, new["team"]) > 0.95
    assert not sg.monitor(fix.model, new).changed
    foreign = pd.concat([new, answered(60, 2, "chinese")]).drop(columns="team")
    assert sg.monitor(fix.model, foreign).changed == ["note"]


def test_words_that_tell_nothing_promise_no_gain():
    random = np.random.default_rng(0)
    words = ["".join(random.choice(list("abcdefgh"), 5)) for _ in range(300)]
    notes = [" ".join(random.choice(words, 12)) for _ in range(500)]
    rows = pd.DataFrame({"note": notes, "said": random.normal(size=500)})
    rows["y"] = rows["said"] + random.normal(size=500)
    model = sg.correct(None, rows, "y", predicted="said", **QUICK).model
    np.testing.assert_array_equal(model.predict(rows), rows["said"])
    assert not model.preparer_.scores_


def test_a_date_beside_a_text_is_not_extrapolated():
    def dated(seed, start):
        rows = requests(400, seed)[["note", "hours"]].assign(said=10.0)
        return rows.assign(day=pd.date_range(start, periods=400))

    model = sg.correct(None, dated(0, "2020"), "hours", predicted="said", time="day", **QUICK).model
    near, far = (model.predict(dated(1, start)) for start in ("2022", "2050"))
    assert np.corrcoef(near, dated(1, "2022")["hours"])[0, 1] > 0.6
    assert abs(near.mean() - far.mean()) < 0.1


def test_embed_lets_a_correction_read_words_that_the_labels_lack(tmp_path):
    require_encoder()
    answered(300, 0).to_csv(source := tmp_path / "labels.csv", index=False)
    flags = ["--target", "team", "--predicted", "said", "--effort", "quick", "--embed"]
    assert run(["correct", str(source), *flags, "-o", str(tmp_path / "m.sg")]) == 0
    notes = ["please help with my shipment today", "please help with my reimbursement today"]
    new = pd.DataFrame({"note": notes, "age": 40, "said": "billing"})
    assert sg.load(tmp_path / "m.sg").predict(new).tolist() == ["shipping", "billing"]


def test_a_model_of_words_alone_can_still_be_exported_once_corrected(tmp_path):
    require_onnx()
    rows = requests(300, 1)[["note", "age", "team"]]
    rows["team"] = rows["team"].replace({"billing": "shipping", "shipping": "billing"})
    fix = sg.correct(trained("team", ngrams="words"), rows, "team", assume_fair=True, **QUICK)
    assert fix.model.score(rows, rows["team"]) > 0.95
    sg.export(fix.model, tmp_path / "m.onnx", check=rows)
    assert (tmp_path / "m.onnx").exists()
    with pytest.raises(sg.OptionError, match="Leave out --embed"):
        sg.correct(trained("team"), rows, "team", ngrams="words", embed=True)


def signed(seed, name):
    """One of many customers signs 25 requests, all of one team."""
    rows = requests(400, seed)[["note", "team"]].assign(who=np.arange(400) % 100)
    own = rows.index[rows["team"] == "billing"][:25]
    rows.loc[own, "note"] += f" {name}"
    rows.loc[own, "who"] = 100
    return rows


def test_no_file_has_a_word_of_one_person_and_rules_name_words_plainly(tmp_path):
    options = {"groups": "who", "n_jobs": 1}
    earlier = signed(0, "zanzibar")
    old = sg.train(earlier, "team", model="logistic", **options).model
    rows = signed(1, "timbuktu")
    rows.loc[rows["note"].str.contains("timbuktu|refund.*today|today.*refund"), "team"] = "shipping"
    fix = sg.correct(old, rows, "team", effort="quick", trained_on=earlier, **options)
    assert "note has 'today'" in str(fix)
    sg.save(fix.model, tmp_path / "model.sg")
    with zipfile.ZipFile(tmp_path / "model.sg") as file:
        stored = b"".join(map(file.read, file.namelist()))
    assert [x for x in (b"refund", b"zanzibar", b"timbuktu") if x in stored] == [b"refund"]


def test_a_mistyped_folder_is_not_looked_for_on_the_hub(tmp_path):
    pytest.importorskip("tokenizers")
    with pytest.raises(sg.OptionError, match="There is no folder"):
        sg.train(signed(0, "")[["note", "team"]], "team", model="logistic", embed=tmp_path / "no")
