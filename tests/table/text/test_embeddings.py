import json
import os
import shutil

import numpy as np
import pandas as pd
import pytest
from support import require_onnx

import secondguess as sg
from secondguess.cli.main import run
from secondguess.table.text import embeddings
from secondguess.workflows.serve.predictor import Predictor

require_onnx()

GOOD, BAD = ["fine", "great", "lovely"], ["poor", "awful", "nasty"]
FILLER = ["the", "shop", "was", "today", "and", "staff", "very", "my"]


def write_encoder(folder, seed=0):
    """A token's embedding is a row of a table, whose first column says good or bad."""
    import onnx
    from onnx import TensorProto, helper, numpy_helper

    words = ["?", *GOOD, *BAD, *FILLER]
    table = np.random.default_rng(seed).normal(0, 0.1, (len(words), 6)).astype("f")
    table[1:7, 0] = [1, 1, 1, -1, -1, -1]
    graph = helper.make_graph(
        [helper.make_node("Gather", ["table", "input_ids"], ["hidden"])],
        "encoder",
        [helper.make_tensor_value_info("input_ids", TensorProto.INT64, ["texts", "tokens"])],
        [helper.make_tensor_value_info("hidden", TensorProto.FLOAT, ["texts", "tokens", 6])],
        [numpy_helper.from_array(table, "table")],
    )
    folder.mkdir()
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.save(model, folder / "model.onnx")
    vocabulary = {word: code for code, word in enumerate(words)}
    settings = dict.fromkeys(["truncation", "padding", "normalizer", "post_processor", "decoder"])
    settings |= {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}}
    settings["model"] = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    (folder / "tokenizer.json").write_text(json.dumps(settings))
    return folder


def reviews(n_rows, which):
    """``which`` chooses the words of praise and of blame."""
    random = np.random.default_rng(n_rows)
    y = random.choice(["good", "bad"], n_rows)
    telling = [random.choice((GOOD if x == "good" else BAD)[which]) for x in y]
    notes = [" ".join(random.permutation([x, *random.choice(FILLER, 6)])) for x in telling]
    return pd.DataFrame({"note": notes, "y": y})


OLD, NEW = reviews(300, slice(2)), reviews(100, slice(2, 3))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(embeddings, "_sessions", {})
    return write_encoder(tmp_path / "encoder")


def test_an_encoder_reads_words_that_training_never_had(folder):
    options = {"model": "logistic", "n_jobs": 1}
    plain, embedded = (sg.train(OLD, "y", embed=x, **options).model for x in (None, folder))
    assert plain.score(NEW, NEW["y"]) < 0.8 < 0.95 < embedded.score(NEW, NEW["y"])
    with pytest.raises(sg.DataError, match=r"serve.*--ngrams words"):
        sg.export(embedded, "model.onnx")


def test_each_distinct_text_is_embedded_once_over_all_folds(folder, monkeypatch):
    session, counts = embeddings.find_encoder(folder).session(), []
    inner = session._run
    monkeypatch.setattr(session, "_run", lambda ids: counts.append(len(ids)) or inner(ids))
    sg.compare("nb,logistic", pd.concat([OLD, OLD[:50]]), "y", cv=3, embed=folder, n_jobs=1)
    assert sum(counts) == OLD["note"].nunique()


def test_a_file_refuses_another_encoder_and_finds_a_moved_one(folder, tmp_path, monkeypatch):
    OLD.to_csv("old.csv", index=False)
    assert run(["train", "old.csv", "--model", "logistic", "--embed", "encoder"]) == 0
    expected = sg.load("model.sg").predict_proba(NEW)
    shutil.move(folder, tmp_path / "moved")
    embeddings._sessions.clear()
    with pytest.raises(sg.DataError, match=r"needs the encoder .*SECONDGUESS_ENCODER"):
        sg.predict("model.sg", NEW)
    with pytest.raises(sg.DataError, match="needs the encoder"):
        Predictor(sg.load("model.sg"))
    write_encoder(folder, seed=1)
    with pytest.raises(sg.DataError, match="holds another"):
        sg.predict("model.sg", NEW)
    monkeypatch.setenv("SECONDGUESS_ENCODER", str(tmp_path / "moved"))
    assert (sg.load("model.sg").predict_proba(NEW) == expected).all()


def test_auto_takes_the_option_itself(folder):
    model = sg.AutoRegressor(effort="quick", members="ridge", embed=folder)
    model.fit(OLD[["note"]], (OLD["y"] == "good") + np.linspace(0, 0.01, len(OLD)))
    assert "embeddings from" in model.describe()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"embed": "."}, "has no tokenizer.json"),
        ({"embed": 3}, "embed"),
        ({"embed": "encoder", "ngrams": "words"}, "Leave out --embed"),
        ({"embed": "encoder", "prepare": False}, "part of preparing"),
        ({"ngrams": "letters"}, "ngrams"),
    ],
)
def test_bad_options_are_refused(options, message, folder):
    with pytest.raises(sg.OptionError, match=message):
        sg.train(OLD, "y", **options)


def test_the_flag_alone_asks_for_the_default_encoder(folder, monkeypatch, capsys):
    monkeypatch.setattr(embeddings, "DEFAULT_ENCODER", str(folder))
    OLD.to_csv("old.csv", index=False)
    for flags in (["--embed", "--model", "nb"], ["--model", "nb", "--embed"]):
        assert run(["train", "old.csv", *flags]) == 0
        assert f"embeddings from {folder}" in sg.load("model.sg").describe()


def test_a_real_encoder_knows_what_means_the_same():
    try:
        encoder = embeddings.find_encoder("Xenova/all-MiniLM-L6-v2")
    except sg.OptionError:
        if os.environ.get("CI"):
            raise
        pytest.skip("needs a download from the Hugging Face hub")
    assert len(encoder.revision) == 40
    # The first two, and their similarity, are the example of sentence-transformers' manual.
    texts = ["The weather is lovely today.", "It's so sunny outside!", "He drove to the stadium."]
    found = encoder.embed(texts)
    np.testing.assert_allclose(found[1:] @ found[0], [0.666, 0.105], atol=0.003)
