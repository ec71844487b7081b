"""A Picture as an SVG element, whose words stay text that can be searched and copied."""

import io
import re
import warnings

import matplotlib.style
from matplotlib.figure import Figure

from secondguess.report.document import Picture
from secondguess.report.plots.style import draw_untitled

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
