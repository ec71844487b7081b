import copy

import numpy as np
import pandas as pd
import pytest
from monitoring_support import later, loan_model

import secondguess as sg
from secondguess.evaluation.new_rows import GrossChanges, unit_factor


@pytest.mark.parametrize(
    ("n_rows", "plant", "words"),
    [
        (300, lambda x: x * 100, "about 100 times as large"),
        (300, lambda x: x / 100, "about 1/100 as large"),
        (300, lambda x: -x, "of the opposite sign"),
        (300, lambda x: x.mask(x.index % 2 == 0), "50% of its values are missing"),
        (300, lambda x: x.mask(x.index % 10 == 0, x * 100), "outside the usual"),
        (1, lambda x: x * 100, "outside the usual"),
    ],
)
def test_predict_tells_of_a_gross_change_and_answers_as_ever(caplog, n_rows, plant, words):
    model, new = loan_model(), later(n_rows)
    new["income"] = plant(new["income"])
    caplog.clear()
    told = sg.predict(model, new)
    warning, _ = caplog.messages
    assert "'income'" in warning and words in warning
    bare = copy.copy(model)
    bare.profile_ = None
    pd.testing.assert_frame_equal(told, sg.predict(bare, new))


@pytest.mark.parametrize("n_rows", [1, 20, 2000])
def test_predict_is_silent_on_unchanged_rows_of_later_dates(caplog, n_rows):
    model = loan_model()
    caplog.clear()
    for seed in range(1, 11):
        sg.predict(model, later(n_rows, seed))
    assert not caplog.messages


def test_the_rows_kept_are_few_and_evenly_spaced():
    changes, table = GrossChanges(loan_model()), loan_model()._encode(later(20_000))
    for start in range(0, 20_000, 777):
        changes.add(table.take(np.s_[start : start + 777]))
    assert np.concatenate(changes.cells)[:, 1].tolist() == list(range(3000, 23_000, 16))


def test_a_unit_is_named_only_if_one_factor_explains_the_change():
    old = np.random.default_rng(0).lognormal(3, 1, 2000)
    assert unit_factor(old[:1000], old[1000:] * 2.2) == pytest.approx(2.2, rel=0.1)
    assert unit_factor(old[:1000], old[1000:] + 100) is None
    assert unit_factor(old[:1000], old[1000:]) is None
