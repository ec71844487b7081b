"""Models that read text: what they learn, what they promise, and what their files hold."""

from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import secondguess as sg

QUICK = {"effort": "quick", "members": ["text", "nb"], "n_jobs": 1}
WORDS = ["".join(x) for x in np.random.default_rng(0).choice(list("abcdefghijklmnop"), (600, 6))]


def loss_on(model, rows):
    return log_loss(rows["y"], model.predict_proba(rows), labels=model.classes_)


def moods(n_rows, good="glad", bad="angry", filler=WORDS[:40], space=" "):
    random = np.random.default_rng(n_rows)
    y = random.choice(["good", "bad"], n_rows)
    words = ([good if x == "good" else bad, *random.choice(filler, 7)] for x in y)
    notes = [space.join(random.permutation(x)) for x in words]
    return pd.DataFrame({"note": notes, "x": random.normal(size=n_rows), "y": y})


@pytest.mark.parametrize(
    "language",
    [
        ("ดีมาก", "แย่ลง", ["สินค้า", "ร้าน", "วันนี้", "ส่ง", "ของ", "กล่อง", "ราคา"], ""),
        ("满意", "失望", ["商品", "今天", "快递", "包装", "价格", "收到"], ""),
        ("ممتاز", "سيء", ["المنتج", "اليوم", "السعر", "وصل", "متجر"], " "),
        ("not bad but good", "not good but bad", WORDS[:40], " "),
    ],
    ids=["Thai", "Chinese", "Arabic", "pairs of words"],
)
def test_any_script_is_read(language):
    model, new = sg.train(moods(400, *language), "y", model="logistic").model, moods(99, *language)
    assert model.score(new, new["y"]) > 0.95


def test_a_misspelled_word_counts_by_its_letters():
    model = sg.train(moods(400, "delighted", "furious"), "y", **QUICK).model
    new = moods(99, "delihgted", "furiuos")
    assert model.score(new, new["y"]) > 0.85


def test_a_dirty_string_is_a_category_and_a_text():
    random = np.random.default_rng(0)
    rank = random.choice(["senior", "junior"], 900)
    jobs = [f"{x} {WORDS[n % 600]}" for x, n in zip(rank, random.zipf(1.4, 900), strict=True)]
    pay = 10 * (rank == "senior") + 5 * (np.array(jobs) == f"junior {WORDS[1]}")
    rows = pd.DataFrame({"job": jobs, "y": pay + random.normal(0, 0.5, 900)})
    model = sg.train(rows, "y", effort="quick", n_jobs=1).model
    new = pd.DataFrame({"job": ["senior welder", "junior welder", f"junior {WORDS[1]}"]})
    np.testing.assert_allclose(model.predict(new), [10, 0, 5], atol=1.2)


def test_identifiers_are_dropped_even_where_their_order_tells():
    rows = moods(600).sort_values("y")
    rows["ref"] = [f"INV 2021 {number:05}" for number in range(600)]
    rows["token"] = [f"{x:x}" for x in np.random.default_rng(0).integers(2**60, size=600)]
    found = sg.inspect(rows, "y")
    assert "Dropped 'ref'" in str(found) and "Dropped 'token'" in str(found)
    assert found.to_frame()["kind"].tolist() == ["text", "numeric", "nominal", "nominal"]


def test_many_classes_get_the_evidence_of_the_text_and_of_the_other_columns():
    """The text gives the class to within two, and the channel tells those apart."""
    random = np.random.default_rng(0)
    y = random.choice(16, 1100, p=(sizes := 1 / np.arange(3, 19)) / sizes.sum())
    notes = [" ".join([WORDS[x // 2], *random.choice(WORDS[20:60], 5)]) for x in y]
    rows = pd.DataFrame({"note": notes, "channel": np.where(y % 2, "app", "web"), "y": y})
    model = sg.train(rows[:800], "y", effort="quick", n_jobs=1).model
    assert model.score(rows[800:], y[800:]) > 0.97
    pool = model.estimator_.ensemble_.assorter_
    others = [x.model for x in pool.members_ if "text" not in x.name]
    assert others and all(x.schema_.names == ["note (length)", "channel"] for x in others)


@pytest.mark.parametrize("options", [QUICK, {"model": "logistic"}], ids=["auto", "logistic"])
def test_a_groups_own_words_promise_nothing(options):
    random = np.random.default_rng(0)
    who, own = np.arange(80).repeat(10), random.choice(WORDS[:150], (80, 4))
    notes = [" ".join([*own[x], *random.choice(WORDS[:150], 3)]) for x in who]
    rows = pd.DataFrame({"who": who, "note": notes, "y": random.choice(["a", "b"], 80)[who]})
    assert sg.train(rows, "y", groups=False, drop="who", **options).scores["accuracy"] > 0.8
    assert sg.train(rows, "y", groups="who", **options).scores["log_loss"] > 0.66


def test_words_whose_meaning_comes_later_promise_nothing():
    """Each sixth of the time has its own two telling words."""
    random, times = np.random.default_rng(0), np.arange(1200)
    y = random.integers(2, size=1200)
    notes = [" ".join([WORDS[x], *random.choice(WORDS[50:90], 6)]) for x in times // 200 * 2 + y]
    rows = pd.DataFrame({"note": notes, "y": y})
    assert sg.train(rows, "y", time=False, **QUICK).scores["accuracy"] > 0.9
    assert sg.train(rows, "y", time=times, **QUICK).scores["accuracy"] < 0.56


def test_the_promise_holds_where_many_words_tell_a_little():
    random = np.random.default_rng(0)
    codes = random.integers(300, size=(4000, 12))
    odds = random.normal(0, 0.5, 300)[codes].sum(axis=1) + random.logistic(size=4000)
    rows = pd.DataFrame({"note": [" ".join(x) for x in np.array(WORDS)[codes]], "y": odds > 0})
    trained = sg.train(rows[:1500], "y", **QUICK)
    low, high = trained.intervals["log_loss"]
    assert low - 0.02 < loss_on(trained.model, rows[1500:]) < high < 0.66


def test_rows_of_little_weight_teach_little():
    rows = pd.concat([moods(300), moods(600, "angry", "glad")], ignore_index=True)
    weights = np.where(rows.index < 300, 1.0, 1e-3)
    model, new = sg.train(rows, "y", sample_weight=weights, **QUICK).model, moods(99)
    assert model.score(new, new["y"]) > 0.95


def test_text_goes_with_an_exposure_and_a_constraint():
    rows, random = moods(700), np.random.default_rng(0)
    rows["years"] = random.uniform(0.2, 2, 700)
    rows["y"] = random.poisson(rows["years"] * np.where(rows["y"] == "bad", 4, 1))
    model = sg.train(rows, "y", model="linear", exposure="years", monotone={"x": 1}).model
    filler = " ".join(WORDS[:7])
    new = pd.DataFrame({"note": [f"angry {filler}", f"glad {filler}"], "x": 0.0, "years": 2.0})
    np.testing.assert_allclose(model.predict(new), [8, 2], rtol=0.25)
    assert (model.predict(new.assign(x=3.0)) >= model.predict(new)).all()


def test_a_file_holds_no_text_and_no_word_of_few_rows(tmp_path):
    rows = moods(400)
    rows.loc[rows.index[rows["y"] == "bad"][:9], "note"] += " zyxwvut"
    sg.train(rows, "y", output=tmp_path / "model.sg", **QUICK)
    with ZipFile(tmp_path / "model.sg") as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b"angry" in content and not any(x in content for x in (b'"zy', b"zyxw", b"wvut"))
    assert not any(note.encode() in content for note in rows["note"])


def test_threads_change_nothing():
    one, two = (sg.train(moods(300), "y", **QUICK | {"n_jobs": x}).model for x in (1, 2))
    assert (one.predict_proba(moods(50)) == two.predict_proba(moods(50))).all()
