"""Files that were damaged by accident, or edited with their checksums renewed."""

import json
import os
import pickle
import zipfile

import numpy as np
import pytest
from storage.editing import opened, sealed
from storage.specimens import NAMES, examples_for, fitted, outputs

import secondguess as sg
from secondguess.storage import archive


@pytest.fixture
def path(tmp_path):
    sg.save(fitted("c45"), tmp_path / "model.sg")
    return tmp_path / "model.sg"


def test_no_edit_takes_a_kernel_outside_its_arrays(tmp_path, in_new_process):
    """One test for them all, or each of pytest's workers would go through every model."""
    for name in NAMES:  # Predicting reads no profile, so edits to one would be wasted.
        sg.save(fitted(name), tmp_path / f"{name}.sg", profile=False)
    count = os.environ.get("ALTERATIONS", 15)
    overruns = in_new_process("-m", "storage.altering", tmp_path, count, NUMBA_DISABLE_JIT="1")
    assert overruns == {name: [] for name in NAMES}


def test_without_the_checks_some_edits_would(tmp_path, in_new_process):
    sg.save(fitted("knn"), tmp_path / "knn.sg", profile=False)
    arguments = ["-m", "storage.altering", tmp_path, 15, "--unchecked"]
    assert in_new_process(*arguments, NUMBA_DISABLE_JIT="1")["knn"]


def test_a_file_cut_short_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 7):
        path.write_bytes(whole[:length])
        with pytest.raises(sg.DataError, match=r"model\.sg is (cut short|damaged)"):
            sg.load(path)


def test_a_changed_byte_is_refused_or_changes_nothing(path):
    whole, random = path.read_bytes(), np.random.default_rng(0)
    X = examples_for("c45")[0]
    n_refused = 0
    for place in range(0, len(whole), 3):
        damaged = bytearray(whole)
        damaged[place] ^= random.integers(1, 256)
        path.write_bytes(damaged)
        try:
            model = sg.load(path)
        except sg.DataError:
            n_refused += 1
        else:  # Zip entries have fields, such as their dates, that mean nothing to us.
            assert outputs(model, X) == outputs(fitted("c45"), X)
    assert n_refused > len(whole) / 4


def rezip(path, name, change, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path) as old:
        parts = {part: old.read(part) for part in old.namelist()}
    parts[name] = change(parts.get(name))
    with zipfile.ZipFile(path, "w", method) as new:
        for part, contents in parts.items():
            new.writestr(part, contents)


@pytest.mark.parametrize(
    "part, change, problem",
    [
        (archive.ARRAYS, lambda old: old[:-1] + b"\7", "does not match its checksum"),
        (archive.OBJECTS, lambda old: old + b" ", "not of the size that was saved"),
        ("extra.py", lambda old: b"", "not the ones that its header lists"),
        (archive.HEADER, lambda old: b"[]", "is damaged"),
        (archive.HEADER, lambda old: b" " * 2**17, "over the limit of 65,536 bytes"),
        (archive.HEADER, lambda old: json.dumps({"format": 2}), "newer secondguess, in format 2"),
    ],
)
def test_a_replaced_part_is_refused(path, part, change, problem):
    rezip(path, part, change)
    with pytest.raises(sg.DataError, match=problem):
        sg.load(path)


def test_compression_without_a_bound_is_refused(path):
    rezip(path, archive.HEADER, lambda old: old, zipfile.ZIP_BZIP2)
    with pytest.raises(sg.DataError, match="other than deflate"):
        sg.load(path)


def test_a_pickle_is_not_opened(path, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    path.write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(sg.DataError, match="not a secondguess model file"):
        sg.load(path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "objects, problem",
    [
        ([["record", "os:getcwd", {}]], "the class 'os:getcwd', which this version lacks"),
        ([["record", "read_table", {"source": "x.csv"}]], "the class 'read_table'"),
        ([["function", "print"]], "a value of the kind 'function'"),
        ([["estimator", "C45Classifier", {"depth": 1}, {}]], "C45Classifier's option 'depth'"),
        ([["estimator", "C45Classifier", {}, {"predict": 1}]], "would hide part of the class"),
        ([["estimator", "C45Classifier", {}, {"_keeps_unseen_values": True}]], "would hide"),
        ([["estimator", "C45Classifier", {}, {}]], "not fitted"),
        ([["array", "|O", [1], "C", 0]], "not of a plain type"),
        ([["array", "<f8", [2], "C", 0], ["array", "<i8", [1], "C", 8]], "arrays overlap"),
        ([["array", "<f8", [10**12], "C", 0]], "is damaged"),
        ([["list", [[0]]]], "not before it"),
        ([["list", []], *(["list", [[n]]] for n in range(200))], "nests over 100 levels"),
        ([["tuple", []], *(["tuple", [[n], [n]]] for n in range(60)), ["set", [[60]]]], "A key"),
        ([], "is damaged"),
    ],
)
def test_only_plain_data_and_stored_classes_are_built(path, objects, problem):
    with pytest.raises(sg.DataError, match=problem):
        sg.load(sealed(path, objects, np.zeros(64, np.uint8)))


@pytest.mark.parametrize("field, value", [("tree_", None), ("target_", 3), ("schema_", [0])])
def test_a_part_of_the_wrong_type_is_refused_on_loading(path, field, value):
    objects, array_bytes = opened(path)
    objects[-1][-1][field] = value
    with pytest.raises(sg.DataError, match="has been altered"):
        sg.load(sealed(path, objects, array_bytes))
