"""Seeded requests in three scripts, each with one word that gives its topic."""

import os
from functools import cache

import numpy as np
import pandas as pd
import pytest

import secondguess as sg

# The words of three topics, a word that is new, and then words that tell nothing.
SCRIPTS = {
    "english": (
        ["refund", "password", "delivery"],
        "bitcoin",
        ["please", "help", "with", "my", "the", "today", "again", "why", "thanks", "about", "now"],
    ),
    "chinese": (
        ["退款", "密码", "快递"],
        "比特币",
        ["请问", "你好", "今天", "为什么", "谢谢", "我的", "一下", "可以", "帮忙", "现在", "关于"],
    ),
    "thai": (
        ["คืนเงิน", "รหัสผ่าน", "พัสดุ"],
        "บิตคอยน์",
        ["ช่วย", "ด้วย", "ครับ", "ทำไม", "ขอ", "อีก", "แล้ว", "ได้", "ไหม", "มา", "จะ"],
    ),
}
TEAMS = ["billing", "accounts", "shipping"]


def requests(n_rows, seed, script="english", new_share=0.0):
    """``team`` follows the topic. ``urgent`` and ``hours`` follow the first topic and ``age``."""
    random, (topics, new, filler) = np.random.default_rng(seed), SCRIPTS[script]
    codes, age = random.integers(3, size=n_rows), random.normal(40, 10, n_rows).round()
    chief = np.where(random.random(n_rows) < new_share, new, np.take(topics, codes))
    space = " " * (script == "english")
    notes = [
        space.join(random.permutation([x, *random.choice(filler, random.integers(6, 10))]))
        for x in chief
    ]
    level = 3.0 * (codes == 0) + (age - 40) / 8 - 1
    return pd.DataFrame(
        {
            "note": notes,
            "age": age,
            "team": np.take(TEAMS, codes),
            "urgent": np.where(level + random.logistic(size=n_rows) / 2 > 0, "yes", "no"),
            "hours": (10 + level + random.normal(0, 0.3, n_rows)).round(2),
        }
    )


def of_target(rows, target):
    return rows[["note", "age", target]]


@cache
def trained(target, script="english", model=None, **options):
    rows = of_target(requests(600, 0, script), target)
    model = model or ("linear" if target == "hours" else "logistic")
    return sg.train(rows, target, model=model, n_jobs=1, **options).model


def require_encoder():
    from secondguess.table.text.embeddings import find_encoder

    try:
        find_encoder(True)
    except sg.OptionError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(f"It needs the sentence model. {error}")
