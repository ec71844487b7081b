"""What a machine lacks, or does differently."""

import builtins
import os
import subprocess
import sys

import numpy as np
import pytest

import secondguess as sg
from secondguess.learners.boosted_trees.estimator import BoostedTrees


def test_a_missing_openmp_is_named_with_its_remedy(monkeypatch):
    real = builtins.__import__

    def lacking(name, *arguments, **options):
        if name == "lightgbm":
            raise OSError("libgomp.so.1: cannot open shared object file")
        return real(name, *arguments, **options)

    monkeypatch.setattr(builtins, "__import__", lacking)
    with pytest.raises(sg.OptionError, match="apt install libgomp1"):
        BoostedTrees().fit(np.c_[np.arange(100)], np.arange(100) % 2)


def test_redirected_output_is_utf_8_in_any_locale(tmp_path):
    sg.save(sg.NaiveBayesClassifier().fit([[0], [1]], ["東京", "Zürich"]), tmp_path / "m.sg")
    (tmp_path / "t.csv").write_text("x\n0\n1\n")
    command = [sys.executable, "-m", "secondguess", "predict", "m.sg", "t.csv"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment).decode("utf-8")
    assert "東京" in printed and "Zürich" in printed
