"""The critical-difference diagram: mean ranks, with bars over models that cannot be told apart."""

from __future__ import annotations

from typing import TYPE_CHECKING

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.labels import labels

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from secondguess.workflows.compare.ranking import Ranking

_LETTERS = 30
_LETTER_INCHES = 0.075
_SCALE_INCHES = 3.2
# In rows of names.
_BAR_SPACING = 0.45


def ranks_picture(ranking: Ranking) -> Picture:
    ranks, cliques = ranking.mean_ranks.sort_values(kind="stable"), ranking._cliques()
    names, last = labels(ranks.index, _LETTERS), max(len(ranks), 2)
    n_left = (len(ranks) + 1) // 2
    first_row = 0.9 + _BAR_SPACING * len(cliques)
    margin_inches = 0.7 + _LETTER_INCHES * max(map(len, names))
    per_inch = (last - 1) / _SCALE_INCHES

    def draw(ax: Axes) -> None:
        for place, (name, rank) in enumerate(zip(names, ranks, strict=True)):
            is_left = place < n_left
            row = first_row + (place if is_left else len(ranks) - 1 - place)
            end = 1 - 0.1 * per_inch if is_left else last + 0.1 * per_inch
            colour = style.ORANGE if rank == ranks.min() else style.BLUE
            ax.plot([rank, rank, end], [0, row, row], color=colour, linewidth=1.1)
            ax.scatter(rank, 0, 22, colour, zorder=4, clip_on=False)
            ax.annotate(
                f"{name} ({rank:.2f})",
                (end, row),
                (-4 if is_left else 4, 0),
                textcoords="offset points",
                ha="right" if is_left else "left",
                va="center",
                color=style.INK,
                size=style.FONT_SIZE,
            )
        for level, clique in enumerate(cliques, 1):
            ends = [ranks[clique[0]] - 0.04 * per_inch, ranks[clique[-1]] + 0.04 * per_inch]
            ax.plot(ends, [_BAR_SPACING * level] * 2, color=style.INK, linewidth=3.5, zorder=3)
        margin = margin_inches * per_inch
        ax.set(xlim=(1 - margin, last + margin), ylim=(first_row + n_left - 0.4, 0), yticks=[])
        ax.set_xticks(range(1, last + 1, 1 + last // 14))
        ax.set_xlabel("mean rank (1 is best)")
        ax.xaxis.set(ticks_position="top", label_position="top")
        ax.spines[:].set_visible(False)
        ax.spines["top"].set(visible=True, bounds=(1, last), color=style.MUTED)

    size = (_SCALE_INCHES + 2 * margin_inches, 0.9 + 0.27 * (first_row + n_left))
    caption = "A black bar joins models of which no two differ significantly."
    return Picture("Critical differences", draw, size, caption)
