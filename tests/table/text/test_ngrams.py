from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge

from secondguess.table.text.linear import Regression, Targets, cross_fit_scores
from secondguess.table.text.ngrams import Factored, Tokens, learn_vocabulary
from secondguess.table.text.words import spellings, split_at_spaces, split_words


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("It's 5% OFF, really?", ["it's", "5", "%", "off", "really", "?"]),
        ("Ça ne marche pas 👎", ["ça", "ne", "marche", "pas", "👎"]),
        ("Cafe\u0301 STRAßE ｗｉｆｉ", ["café", "strasse", "wifi"]),
        ("Очень плохо", ["очень", "плохо"]),
        ("बहुत अच्छा", ["बहुत", "अच्छा"]),
        ("卡丢了ATM", ["卡", "丢", "了", "atm"]),
        ("ดีมาก", ["ดี", "มา", "ก"]),
        ("", []),
    ],
)
def test_words_in_any_script(text, words):
    assert split_words(text) == words


def test_the_spellings_of_a_word_are_all_that_is_read_as_it():
    pieces = ["late", "Late,", "(LATE).", '"late"', "lAte", "late-ish", "late,,", "l.ate"]
    read = [piece for piece in pieces if split_at_spaces(piece) == ["late"]]
    assert read == pieces[:4] == [piece for piece in pieces if piece in spellings("late")]


def some_texts(n_texts=80):
    random = np.random.default_rng(0)
    words = ["late", "later", "slate", "kind", "a", "refund", "fund", "banana"]
    own = ["".join(random.choice(list("aelt"), 5)) for _ in range(n_texts)]
    return [" ".join([*random.choice(words, random.integers(7)), x]) for x in own]


def grams_of(word):
    padded = f" {word} "
    found = {padded[i : i + n] for n in range(2, 6) for i in range(len(padded) - n + 1)}
    return found - {padded} if len(word) > 1 else set()


def learned(texts, holders=None):
    holders = sparse.eye_array(len(texts), format="csr") if holders is None else holders
    return learn_vocabulary(Tokens.of(texts), holders, 10, 10_000, words_alone=False)


def test_the_terms_are_exactly_those_that_ten_texts_have():
    split = [text.split() for text in some_texts()]
    vocabulary = learned(some_texts())

    def common(terms_of):
        counts = Counter(term for words in split for term in set(terms_of(words)))
        return {term for term, count in counts.items() if count >= 10}

    words = vocabulary.words
    pairs = {(words[key // len(words)], words[key % len(words)]) for key in vocabulary.pairs}
    assert list(words) == sorted(common(list))
    assert pairs == common(pairwise)
    assert list(vocabulary.grams) == sorted(common(lambda x: set().union(*map(grams_of, x))))


def test_the_digits_of_serial_numbers_are_no_terms_but_those_of_postcodes_are():
    serial = learned([f"case t{number} is open" for number in range(1000, 1600)])
    assert " ca" in serial.grams and not any(map(str.isdigit, "".join(serial.grams)))
    postcodes = np.random.default_rng(0).integers(90_000, 99_999, 600)
    assert " 94" in learned([f"main street {number}" for number in postcodes]).grams


def test_one_persons_many_texts_count_once():
    texts = [f"zebra note {number}" for number in range(20)] + ["note"] * 20
    person = np.append(np.zeros(20, int), np.arange(1, 21))
    vocabulary = learned(texts, sparse.csr_array((np.ones(40), (person, np.arange(40)))))
    assert vocabulary.words == ("note",) and not any("z" in gram for gram in vocabulary.grams)


def test_a_texts_row_does_not_depend_on_the_other_texts():
    vocabulary, texts = learned(some_texts(400)), [*some_texts(9), "", "never seen"]
    assert len(vocabulary.pairs)

    def dense(texts):
        left, right = vocabulary.matrix(vocabulary.tokens(texts))
        return (left @ right).toarray()

    np.testing.assert_allclose(dense(texts), np.vstack([dense([x]) for x in texts]), atol=1e-6)


def problem(are_classes, n_rows=300):
    random = np.random.default_rng(0)

    def some_cells(shape, share):
        return sparse.csr_array(random.random(shape, "f") * (random.random(shape) < share))

    left = some_cells((n_rows, 20), 0.3)
    right = some_cells((20, 30), 0.2)
    y = left @ random.normal(size=20) + random.normal(0, 0.3, n_rows)
    values = (y > np.median(y) if are_classes else y).astype("f")[:, None]
    weights = random.uniform(0.5, 1.5, n_rows).astype("f")
    return Factored(left, right), Targets(values, weights, are_classes)


@pytest.mark.parametrize("are_classes", [False, True])
def test_the_slopes_are_scikit_learns(are_classes):
    matrix, targets = problem(are_classes)
    ours = Regression(matrix, targets, screens=False).improve(3.0, 100)
    # A penalty for classes is in units of a row's curvature, which is a quarter here.
    peer = LogisticRegression(C=4 / 3, tol=1e-8) if are_classes else Ridge(3.0)
    peer.fit((matrix.left @ matrix.right).toarray(), targets.values[:, 0], targets.weights)
    np.testing.assert_allclose(ours.slopes[:, 0], peer.coef_.ravel(), atol=0.01)


def test_a_rows_score_knows_nothing_of_its_own_target():
    (matrix, targets), rows = problem(False, 3000), np.arange(3000)
    splits = [(rows[1000:], rows[:1000]), (rows[:1000], rows[1000:])]
    changed = targets._replace(values=targets.values.copy())
    changed.values[1000] += 1
    before, after = (
        cross_fit_scores(matrix, rows, x, splits, rows, False) for x in (targets, changed)
    )
    assert (before.held_out[1000:] == after.held_out[1000:]).all()
    assert (before.held_out[:1000] != after.held_out[:1000]).any()
