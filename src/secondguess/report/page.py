"""A Document as HTML, with its pictures as SVG: a page of its own, or a notebook's output."""

import io
import platform
import re
import warnings
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from os import PathLike
from typing import Any

import matplotlib.style
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.figure import Figure

from secondguess.report.document import MARKS, Cell, Document, Grid, Listing, Part, Picture
from secondguess.report.plots.style import HALF_WIDTH, draw_untitled
from secondguess.report.text import printable
from secondguess.runtime.atomic import replacing
from secondguess.runtime.version import VERSION

# For the parts of a picture that are drawn as pixels.
_DOTS_AN_INCH = 160


def as_svg(picture: Picture) -> str:
    """The same for the same picture, whatever the user's Matplotlib settings."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": picture.title}
    file = io.StringIO()
    with matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        # The browser draws the letters, and has fonts for more scripts than Matplotlib does.
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        figure = Figure(picture.size, layout="constrained")
        draw_untitled(picture, figure.subplots())
        no_metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        figure.savefig(file, format="svg", dpi=_DOTS_AN_INCH, metadata=no_metadata)
    svg = file.getvalue()
    # Every picture numbers its groups alike, and a page may use an id only once.
    return re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :])


_LIBRARIES = ("numpy", "scipy", "pandas", "scikit-learn", "numba", "lightgbm", "matplotlib")
# A table of at most this many letters across, and rows down, may stand beside something else.
_HALF_LETTERS = 52
_HALF_ROWS = 16
# A cell of more letters than this is wrapped.
_LONG_LETTERS = 24


@dataclass(frozen=True)
class Origin:
    """How a page was made: the command's ``name``, and its whole ``line``."""

    name: str
    line: str
    seed: int | None


def write_page(document: Document, path: str | PathLike[str], origin: Origin | None = None) -> None:
    page = as_page(document, origin)
    with replacing(path) as file:
        file.write(page.encode())


def as_page(document: Document, origin: Origin | None = None) -> str:
    versions = {"secondguess": VERSION, "Python": platform.python_version()}
    versions |= {name: version(name) for name in _LIBRARIES}
    page = _templates().get_template("page.html")
    return page.render(document=document, origin=origin, versions=versions)


def as_fragment(document: Document) -> str:
    return _templates().get_template("fragment.html").render(document=document)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["marks"] = MARKS
    templates.filters["svg"] = lambda picture: Markup(as_svg(picture))
    templates.tests["picture"] = lambda part: isinstance(part, Picture)
    templates.tests["grid"] = lambda part: isinstance(part, Grid)
    templates.tests.update(wide=_is_wide, tall=_is_tall, long=_is_long, wordy=_is_wordy)
    return templates


def _visible(value: Any) -> Any:
    return value if isinstance(value, Markup) else printable(str(value), keep="\n\t")


def _is_long(cell: Cell) -> bool:
    return len(cell.text) > _LONG_LETTERS


def _is_wordy(grid: Grid) -> bool:
    """Whether it holds sentences, which on a phone would push its figures out of sight."""
    return any(len(cell.text) > 1.5 * _LONG_LETTERS for row in grid.rows for cell in row)


def _is_tall(part: Part) -> bool:
    """Whether it may go on to another sheet of paper."""
    return isinstance(part, Listing) or (isinstance(part, Grid) and len(part.rows) > _HALF_ROWS)


def _is_wide(part: Part) -> bool:
    if isinstance(part, Picture):
        return part.size[0] > 1.15 * HALF_WIDTH
    if isinstance(part, Listing):
        return True
    lines = [part.header, *([cell.text for cell in row] for row in part.rows)]
    letters = sum(max(map(len, column)) + 3 for column in zip(*lines, strict=True))
    return letters > _HALF_LETTERS or len(part.rows) > _HALF_ROWS
