"""New topics and languages raise the alarm, and unchanged text does not."""

import numpy as np
import pandas as pd
import pytest
from text_support import SCRIPTS, of_target, requests, trained

import secondguess as sg

COLUMNS = ["note", "age"]
REFERENCES = pytest.mark.parametrize("has_reference", [False, True])


def monitored(new, has_reference, script="english", target="team"):
    reference = of_target(requests(500, 2, script), target) if has_reference else None
    return sg.monitor(trained(target, script), new[COLUMNS], reference=reference)


@REFERENCES
@pytest.mark.parametrize("target", ["team", "hours"])
def test_unchanged_text_raises_no_alarm(has_reference, target):
    for seed, size in [(3, 40), (4, 400), (5, 3000)]:
        found = monitored(requests(size, seed), has_reference, target=target)
        assert not found.changed
        assert found.scores


@REFERENCES
@pytest.mark.parametrize("script", SCRIPTS)
def test_a_new_topic_is_named(has_reference, script):
    found = monitored(requests(400, 3, script, new_share=0.2), has_reference, script)
    (change,) = found.to_frame().itertuples()
    assert found.next_step == "label" and not found.scores
    assert (change.column, change.kind) == ("note", "words")
    assert change.detail.split("'")[1] in SCRIPTS[script][1]
    assert 0.1 < change.share < 0.25


@REFERENCES
def test_a_new_language_in_a_twentieth_of_the_rows(has_reference):
    found = monitored(pd.concat([requests(380, 3), requests(20, 4, "thai")]), has_reference)
    assert found.alarm
    assert "5.0% of texts, against 0.0%, have mostly words that were rare" in " ".join(
        str(found).split()
    )
    assert "share of texts with the word" in found.to_html()


@REFERENCES
def test_a_signature_does_only_the_harm_that_it_does(has_reference):
    plain, model = requests(400, 3), trained("team")
    signed = plain.assign(note=plain["note"] + " sent from phone")
    before, after = (model.predict_proba(x[COLUMNS]) for x in (plain, signed))
    truth = np.square(after - before).sum(axis=1).mean() / before.var(axis=0).sum()
    (harm,) = monitored(signed, has_reference).to_frame()["harm"]
    assert harm == pytest.approx(truth, rel=0.2)


def test_given_predictions_are_harmed_only_by_text_that_they_follow():
    old, new = requests(500, 2), requests(400, 3, new_share=0.2)
    for follows_text in (True, False):
        old["said"], new["said"] = (
            x["team"] if follows_text else np.where(x["age"] > 40, "a", "b") for x in (old, new)
        )
        names = [*COLUMNS, "said"]
        found = sg.monitor(None, new[names], reference=old[names], predicted="said")
        assert found.changed == ["note"]
        assert found.alarm == follows_text


def many_topics(n_rows, seed, new_share=0.0):
    """A topic is two of ten words. New topics pair them otherwise, so no word gains."""
    random, filler = np.random.default_rng(seed), SCRIPTS["english"][2]
    words = ["card", "loan", "fee", "pin", "cash", "rate", "app", "limit", "wage", "branch"]
    first, steps = random.integers(10, size=n_rows), random.integers(1, 3, n_rows)
    second = (first + np.where(random.random(n_rows) < new_share, 5, steps)) % 10
    notes = [
        " ".join(random.permutation([words[a], words[b], *random.choice(filler, 5)]))
        for a, b in zip(first, second, strict=True)
    ]
    return pd.DataFrame({"note": notes, "topic": [f"t{x}" for x in 10 * first + second]})


def test_new_topics_in_old_words(tmp_path):
    training, path = many_topics(1000, 0), tmp_path / "m.sg"
    sg.train(training, "topic", effort="quick", members="text", output=path, n_jobs=1)
    for reference in (None, training, many_topics(600, 1)):
        calm = sg.monitor(path, many_topics(2000, 2)[["note"]], reference=reference)
        assert not calm.changed
        assert reference is not None or "to be on new topics" in " ".join(str(calm).split())
        found = sg.monitor(path, many_topics(600, 3, 0.2)[["note"]], reference=reference)
        assert found.alarm
        assert "new or unclear topics" in found.to_frame()["detail"][0]


def test_the_range_to_expect_holds_where_new_topics_go_unseen():
    training, new = (
        rows.assign(topic=rows["topic"].str[1:].astype(int) // 10).astype(str)
        for rows in (many_topics(500, 0), many_topics(500, 1, 0.15))
    )
    model = sg.train(training, "topic", effort="quick", members="text", n_jobs=1).model
    watched, right = sg.monitor(model, new[["note"]]), model.score(new, new["topic"])
    assert not watched.alarm and right < watched.scores["accuracy"] - 0.05
    assert right - 0.12 < watched.intervals["accuracy"][0] < right
