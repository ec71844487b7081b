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
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
LINK = re.compile(r"\]\((?!http)([^#)]*)#?([^)]*)\)")


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))],
    ids=lambda page: page.relative_to(ROOT).with_suffix("").as_posix().removeprefix("docs/"),
)
def test_a_pages_examples_run(page, tmp_path, monkeypatch):
    if any(re.search(r"\.onnx\b", code) for _, code in BLOCK.findall(page.read_text("utf-8"))):
        require_onnx()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setattr(sys, "path", list(sys.path))  # MLflow adds a model's code to it.
    run_page(page)
    plt.close("all")


@pytest.mark.parametrize("name", ["README.md", "CHANGELOG.md"])
def test_links_from_outside_the_site_lead_somewhere(name):
    """``mkdocs build --strict`` checks only the links of the pages under docs/."""
    for path, anchor in LINK.findall((ROOT / name).read_text("utf-8")):
        page = ROOT / (path or name)
        assert page.is_file()
        if anchor:
            headings = re.findall(r"^#+ (.*)", page.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
