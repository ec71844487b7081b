"""A stored class's fields change only together with an upgrade."""

import json
from dataclasses import make_dataclass

import pytest
from storage import fields
from storage.specimens import NAMES, fitted

from secondguess.runtime.upgrades import Upgrade
from secondguess.storage.packing import pack
from secondguess.storage.stored_classes import _OURS, stored_class


@pytest.mark.parametrize("name", _OURS)
def test_the_fields_are_the_listed_ones(name):
    kind, versions = stored_class(name), fields.listed_versions(name)
    for listed in versions:
        if problem := fields.missing_upgrade(kind, listed):
            pytest.fail(problem)
    remedy = f"Run: {fields.COMMAND} {name}"
    assert fields.description(kind) in versions, remedy
    if hasattr(kind, "get_params"):
        required = json.loads(fields.REQUIRED.read_text())
        assert required.get(name) == fields.required_attributes(name), remedy


def test_no_stored_name_is_removed():
    assert fields.listed_names() <= set(_OURS)


@pytest.mark.parametrize("name", NAMES)
def test_a_saved_model_holds_only_listed_fields(name):
    for tag, *contents in pack(fitted(name)).objects:
        if tag == "estimator" and (stored := contents[0].partition("+")[0]) in _OURS:
            unlisted = set(contents[2]) - set(fields.description(stored_class(stored))["fields"])
            assert not unlisted, f"Annotate {unlisted} on {stored}, and add an upgrade."


def test_a_change_passes_only_with_an_upgrade_that_explains_it():
    listed, kind = {"upgrades": [], "fields": ["a", "b"]}, make_dataclass("Point", ["a", "c"])
    assert "gained ['c'] and lost ['b']" in fields.missing_upgrade(kind, listed)
    kind._upgrades = [Upgrade("c", add={"c": 0})]
    assert "lost ['b']" in fields.missing_upgrade(kind, listed)
    kind._upgrades = [Upgrade("c", rename={"b": "c"})]
    assert fields.missing_upgrade(kind, listed) is None
    assert "Put back" in fields.missing_upgrade(kind, listed | {"upgrades": ["earlier"]})
