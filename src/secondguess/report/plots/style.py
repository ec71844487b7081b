"""The look that all pictures share, which is set on each axis, and a user's words as their text."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from secondguess.report.document import Picture
from secondguess.report.text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.colors import Colormap

USUAL_LENGTH = 28


def label(value: object, length: int = USUAL_LENGTH) -> str:
    """On one line, cut in the middle if too long, and never read as a formula."""
    return shortened(printable(str(value)), length).replace("$", r"\$")


def shortened(text: str, length: int) -> str:
    if len(text) <= length:
        return text
    tail = (length - 1) // 3
    return f"{text[: length - 1 - tail].rstrip()}…{text[len(text) - tail :].lstrip()}"


def labels(values: Iterable[object], length: int = USUAL_LENGTH) -> list[str]:
    """As ``label``, with their positions added to those that would look alike."""
    texts = [label(value, length) for value in values]
    counts = Counter(texts)
    return [text if counts[text] == 1 else f"{text} ({i})" for i, text in enumerate(texts, 1)]


INK = "#1f2937"
MUTED = "#6b7280"
FAINT = "#d1d5db"
GRID = "#eceef1"
BLUE = "#2563b0"
ORANGE = "#e07b1a"
GREEN = "#12907a"
RED = "#c8402f"
# Neighbours differ in lightness as well as in hue, for readers who are colour-blind.
_SERIES = (BLUE, ORANGE, GREEN, RED, "#8458b3", "#56b4e9", "#8a5a3c", "#d67fb5", "#a8a525", MUTED)
FONT_SIZE = 9.5
SMALL_FONT_SIZE = 8.5
# Widths in inches. A page sets two half-width pictures side by side.
HALF_WIDTH = 4.6


def draw(picture: Picture, ax: "Axes | None" = None) -> "Axes":
    """Draw under its title, on a new figure of the picture's own size if no axis is given."""
    if ax is None:
        from matplotlib import pyplot

        _, ax = pyplot.subplots(figsize=picture.size, layout="constrained")
    draw_untitled(picture, ax)
    ax.set_title(label(picture.title, 70), loc="left", color=INK, fontsize=10.5, fontweight="bold")
    return ax


def draw_untitled(picture: Picture, ax: "Axes") -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[:].set_color(FAINT)
    ax.tick_params(color=FAINT, labelcolor=INK, labelsize=SMALL_FONT_SIZE, which="both")
    for axis in (ax.xaxis, ax.yaxis):
        axis.label.set(color=MUTED, fontsize=FONT_SIZE)
    ax.set_axisbelow(True)
    picture.draw(ax)


def colours(count: int) -> list[str]:
    """A different colour for each of so many classes or series."""
    if count <= len(_SERIES):
        return list(_SERIES[:count])
    from matplotlib.colors import hsv_to_rgb, to_hex

    # Steps of the golden angle keep successive hues far apart.
    return [
        to_hex(tuple(hsv_to_rgb(((0.6 + 0.382 * i) % 1, (0.8, 0.55)[i % 2], (0.7, 0.9)[i % 2]))))
        for i in range(count)
    ]


def shades(colour: str = BLUE) -> "Colormap":
    """From white, for nothing, to the colour."""
    from matplotlib.colors import LinearSegmentedColormap

    return LinearSegmentedColormap.from_list("shades", ["white", colour])


def percent_ticks(*axes: Any) -> None:
    """Write shares as percentages on each of ``ax.xaxis`` and ``ax.yaxis`` that is given."""
    from matplotlib.ticker import PercentFormatter

    for axis in axes:
        axis.set_major_formatter(PercentFormatter(xmax=1))


def quantity_ticks(*axes: Any) -> None:
    """Few enough ticks for long numbers, which are written out in full."""
    from matplotlib.ticker import MaxNLocator

    for axis in axes:
        axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
        axis.set_major_formatter("{x:z,.12g}")


def date_ticks(axis: Any) -> None:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def legend(ax: "Axes", handles: Sequence[Any], names: Sequence[str], **placing: Any) -> None:
    """``names`` have been through ``label``. Unlike in Matplotlib's own, they may start with _."""
    usual: dict[str, Any] = {
        "frameon": False,
        "fontsize": SMALL_FONT_SIZE,
        "labelcolor": INK,
        "handlelength": 1.4,
    }
    key = ax.legend(handles, [" "] * len(handles), **(usual | placing))
    for text, name in zip(key.get_texts(), names, strict=True):
        text.set_text(name)
