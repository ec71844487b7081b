"""Segments by the words of a text."""

import json

import numpy as np
import pytest
from text_support import SCRIPTS, requests

import secondguess as sg


def misrouted(seed, script="english"):
    """Most requests about the first topic go to the wrong team."""
    rows, chance = requests(600, seed, script), np.random.default_rng(seed + 9).random(600)
    is_wrong = chance < np.where(rows["team"] == "billing", 0.7, 0.05)
    return rows[["note", "age", "team"]].assign(said=np.where(is_wrong, "sales", rows["team"]))


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_segment_is_named_by_a_whole_word_and_measured_again(script, tmp_path):
    word, path = SCRIPTS[script][0][0], tmp_path / "segments.json"
    found = sg.audit(None, misrouted(0, script), "team", predicted="said", save_segments=path)
    assert found.to_frame()["segment"][0] == f"note has {word!r}"
    later = misrouted(1, script)
    again = sg.audit(None, later, "team", predicted="said", segments=path).remeasured
    assert again["rows"][0] == later["note"].str.contains(word).sum()


def test_a_word_that_biases_a_number():
    rows = requests(600, 0)
    said = rows["hours"] + np.random.default_rng(5).normal(0, 1, 600)
    rows = rows[["note", "hours"]].assign(said=said - rows["note"].str.contains("password"))
    assert "note has 'password'" in str(sg.audit(None, rows, "hours", predicted="said"))


def test_no_segment_has_the_word_of_one_person(tmp_path):
    rows = requests(900, 0)[["note", "team"]].assign(who=np.arange(900) // 20)
    is_few = rows["who"] < 6
    rows = rows.assign(note=rows["note"] + np.where(is_few, " zebulon", ""))
    rows["said"] = np.where(is_few, "sales", rows["team"])
    path, options = tmp_path / "segments.json", {"predicted": "said"}
    sg.audit(None, rows.drop(columns="who"), "team", save_segments=path, **options)
    assert "zebulon" in path.read_text()
    assert "zebulon" not in str(sg.audit(None, rows, "team", groups="who", **options).to_frame())


def test_a_word_saved_by_an_earlier_version_is_read_as_it_was(tmp_path):
    condition = {"column": "note", "read_as": "has refund", "in": [1]}
    saved = {"format": 1, "segments": [{"segment": "refunds", "conditions": [condition]}]}
    (path := tmp_path / "segments.json").write_text(json.dumps(saved))
    rows = misrouted(0)
    again = sg.audit(None, rows, "team", predicted="said", segments=path).remeasured
    assert again["rows"][0] == (rows["team"] == "billing").sum()
