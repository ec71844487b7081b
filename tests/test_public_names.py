"""The public names are listed for Python, for type checkers and for the manual."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import secondguess as sg
from secondguess.io.datasets import ReadOptions
from secondguess.table.estimator import TableEstimator
from secondguess.workflows.compare import run as comparing

REFERENCE = Path(__file__).resolve().parents[1] / "docs" / "reference.md"


def test_type_checkers_see_the_names_that_python_does():
    block = next(x for x in ast.parse(inspect.getsource(sg)).body if isinstance(x, ast.If))
    seen = {alias.asname: line.module for line in block.body for alias in line.names}
    exported = {name: f"secondguess.{module}" for name, module in sg._EXPORTS.items()}
    assert seen == exported | {"plots": "secondguess"}


def test_the_reference_lists_each_name_once():
    listed = re.findall(r"^::: secondguess\.(\S+)$", REFERENCE.read_text("utf-8"), re.MULTILINE)
    assert sorted(listed) == sorted([*sg.__all__, *(f"plots.{x}" for x in sg.plots.__all__)])


@pytest.mark.parametrize("name", sg.__all__)
def test_each_option_is_documented(name):
    public = getattr(sg, name)
    documentation = inspect.getdoc(public)
    assert documentation
    if inspect.isfunction(public) or issubclass(public, TableEstimator):
        headings = re.findall(r"^(\w+(?:, \w+)*)(?: : .*)?$", documentation, re.MULTILINE)
        assert set(inspect.signature(public).parameters) <= set(", ".join(headings).split(", "))


def test_the_overloads_of_compare_have_its_options():
    options = inspect.signature(sg.compare).parameters.values()
    declared = {x.name: x.annotation for x in options if x.kind is x.KEYWORD_ONLY}
    assert comparing._Options.__annotations__ == declared | ReadOptions.__annotations__
