"""No files import each other in a circle, even inside functions or for type checkers."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

PACKAGE = Path(__file__).resolve().parents[1] / "src" / "secondguess"


def imports_by_module(package):
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts): path
        for path in package.rglob("*.py")
    }
    return {name: set(imported(path)) & paths.keys() for name, path in paths.items()}


def imported(path):
    for node in ast.walk(ast.parse(path.read_text("utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_there_is_no_circle():
    imports = imports_by_module(PACKAGE)
    assert "secondguess.table.schema" in imports["secondguess.table.table"]
    TopologicalSorter(imports).prepare()


def test_a_circle_through_a_late_import_is_found(tmp_path):
    (package := tmp_path / "p").mkdir()
    (package / "a.py").write_text("from p.b import f")
    (package / "b.py").write_text("def f():\n    from p import a")
    with pytest.raises(CycleError):
        TopologicalSorter(imports_by_module(package)).prepare()
