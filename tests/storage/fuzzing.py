"""Random edits of model text. Each gives an OptionError, or a model whose own text rebuilds it.

PYTHONPATH=tests python -m storage.fuzzing SECONDS
"""

import inspect
import itertools
import random
import sys
import time

from storage.specimens import TEXTS

import secondguess as sg
from secondguess.model_text.names import CLASS_NAMES, model_class, model_text
from secondguess.model_text.parsing import split_list

SEEDS = [
    *TEXTS.values(),
    "stack([('a', nb), ('b', knn+c45)], final_estimator=vote(nb, svm, weights=[1, 2]))",
    "costs(bagging(tan), costs={bad: {good: 5}}, class_weight={'>50K': 2, 1: .5})",
]
VALUES = [
    *[
        "0",
        "1",
        "-1",
        "2",
        "0.5",
        "1e999",
        "1e-999",
        "9" * 99,
        "1_0",
        "-",
        ".",
        "e",
        "true",
        "none",
    ],
    *["[]", "()", "{}", "[1]", "[[1]]", "(1,)", "{a: 1}", "{a: {b: nb()}}", "[nb]", "nb()", "''"],
    *["balanced", "auto", "'\\''", "[('a', nb)]", "[[0, 1], [1, 0]]", "{true: 1, 1: 2}"],
]
SIGNS = [*"()[]{},=:+'\"\\ \n\0", "²", "٣", "İ", "\ud800", "\u202e", "__"]


def texts(seed):
    """Without end. A text that built a model becomes the start of further edits."""
    chance, pool = random.Random(seed), list(SEEDS)
    options = {name: list(inspect.signature(model_class(name)).parameters) for name in CLASS_NAMES}

    def call():
        name = chance.choice(list(options))
        chosen = chance.sample(options[name], min(chance.randrange(3), len(options[name])))
        written = [f"{option}={chance.choice(chance.choice([VALUES, pool]))}" for option in chosen]
        return f"{name}({', '.join([*chance.sample(pool, chance.randrange(3)), *written])})"

    while True:
        text = call() if chance.random() < 0.5 else chance.choice(pool)
        for _ in range(chance.randrange(3)):
            start = chance.randrange(len(text) + 1)
            end = start + chance.choice([0, 0, 1, 2, 8])
            piece = chance.choice(chance.choice([VALUES, SIGNS, pool, [""], [text[start:end]]]))
            text = text[:start] + piece * chance.choice([1] * 20 + [30, 2000]) + text[end:]
        built = check(text)
        if built and len(text) < 300:
            pool[len(SEEDS) :] = [*pool[len(SEEDS) :][-200:], text]
        yield built


def check(text):
    """Whether the text is a model. Any error but ours, for any text, is a failure."""
    try:
        try:
            split_list(text)
            model = sg.make_model(text)
        except sg.OptionError:
            return False
        spelled = model_text(model)
        assert model_text(sg.make_model(spelled)) == spelled
    except Exception as error:
        error.add_note(f"The text was {text!r}.")
        raise
    return True


if __name__ == "__main__":
    end = time.process_time() + float(sys.argv[1])
    seed = random.randrange(2**32)
    print(f"Seed {seed}.", flush=True)
    built = list(itertools.takewhile(lambda _: time.process_time() < end, texts(seed)))
    print(f"{len(built):,} texts, {sum(built):,} of them models, and no failure.")
