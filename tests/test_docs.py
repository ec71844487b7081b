"""The manual's ``python`` and ``sh`` blocks run, each page in order in an empty folder."""

import os
import re
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pytest
from manual import BLOCK, run_page
from support import require_onnx

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda x: x.stem
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    if any(re.search(r"\.onnx\b", code) for _, code in BLOCK.findall(page.read_text("utf-8"))):
        require_onnx()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds a model's code to it.
    run_page(page)
    plt.close("all")
