"""A decision tree, growing from left to right so that its words have room."""

import heapq
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from secondguess.learners.trees.c45 import C45Classifier
from secondguess.learners.trees.rules import Condition, branch_condition
from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import last_stage
from secondguess.report.plots.style import label, shortened
from secondguess.runtime import options
from secondguess.runtime.errors import OptionError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_DEPTH = 4
MAX_LEAVES = 18
_MOST_BRANCHES = 8
_LETTERS = 27
_LEVEL_INCHES = 2.0
_LEAF_INCHES = 0.48
# About how much of its figure a lone axis takes, before the layout stretches it.
_AXIS_SHARE = 0.77
# In levels, and in rows of leaves.
_BOX_WIDTH, _BOX_HEIGHT = 0.88, 0.82


@dataclass
class _Box:
    """A node that is drawn; or, with no ``node``, the branches that there was no room for."""

    node: int | None
    test: str
    depth: int
    children: list["_Box"] = field(default_factory=list)
    row: float = 0.0


def tree(
    model: Any,
    *,
    max_depth: int = MAX_DEPTH,
    max_leaves: int = MAX_LEAVES,
    ax: "Axes | None" = None,
) -> "Axes":
    """A fitted ``C45Classifier``. Of a large tree, the branches with the most rows are drawn.

    They go at most ``max_depth`` tests deep, and end in at most ``max_leaves`` boxes.
    """
    options.whole(1, 50).check("max_depth", max_depth)
    options.whole(2, 500).check("max_leaves", max_leaves)
    model = last_stage(model)
    if not isinstance(model, C45Classifier):
        raise OptionError(f"This picture needs a C45Classifier, not {type(model).__name__}.")
    check_is_fitted(model)
    return style.draw(tree_picture(model, max_depth, max_leaves), ax)


def tree_picture(
    model: C45Classifier, max_depth: int = MAX_DEPTH, max_leaves: int = MAX_LEAVES
) -> Picture:
    root = _grow(model, max_depth, max_leaves)
    boxes: list[_Box] = []
    n_rows = _place(root, 0, boxes)
    n_levels = max(box.depth for box in boxes) + 1

    def draw(ax: "Axes") -> None:
        # On a smaller axis than the picture needs, the letters shrink with the boxes.
        inches = np.array(ax.bbox.size) / ax.figure.dpi / _AXIS_SHARE
        font_size = (style.SMALL_FONT_SIZE - 0.5) * min(1, *(inches / size))
        for box in boxes:
            _draw_box(ax, model, box, font_size)
            for child in box.children:
                elbow = box.depth + (1 + _BOX_WIDTH) / 2
                across = [box.depth + _BOX_WIDTH, elbow, elbow, child.depth]
                down = [box.row, box.row, child.row, child.row]
                ax.plot(across, down, color=style.MUTED, linewidth=0.8)
        ax.set(xlim=(-0.02, n_levels - 0.1), ylim=(n_rows - 0.5, -0.5))
        ax.set_axis_off()

    caption = (
        "Each box has its test, and its commonest class with that class's share of the training "
        "rows there. Dots mean that the tree goes on."
    )
    size = (_LEVEL_INCHES * n_levels, 0.4 + _LEAF_INCHES * n_rows)
    return Picture("The tree", draw, size, caption)


def _grow(model: C45Classifier, max_depth: int, max_leaves: int) -> _Box:
    """Open the heaviest node next, for as long as there is room."""
    nodes = model.tree_
    weights = nodes.class_weights.sum(axis=1)
    root, room = _Box(0, "all rows", 0), max_leaves - 1
    closed = [(0.0, 0, root)]
    while closed and room:
        _, node, box = heapq.heappop(closed)
        children = list(nodes.children(node))
        if box.depth == max_depth or not children:
            continue
        n_boxes = min(len(children), _MOST_BRANCHES, room + 1)
        n_shown = n_boxes if n_boxes == len(children) else n_boxes - 1
        for child in sorted(sorted(children, key=lambda child: -weights[child])[:n_shown]):
            test = _test_text(branch_condition(nodes, model.schema_, node, child))
            box.children.append(_Box(child, test, box.depth + 1))
            heapq.heappush(closed, (-weights[child], child, box.children[-1]))
        if n_shown < n_boxes:
            rest = f"{len(children) - n_shown:,} more branches"
            box.children.append(_Box(None, rest, box.depth + 1))
        room -= n_boxes - 1
    return root


def _test_text(condition: Condition) -> str:
    """The column's name gives way first, since the value is what tells branches apart."""
    name = condition.column.name
    room = max(_LETTERS - len(str(condition)) + len(name), _LETTERS // 3)
    return str(replace(condition, column=replace(condition.column, name=shortened(name, room))))


def _place(box: _Box, row: int, placed: list[_Box]) -> int:
    """Give each leaf a row from this one on, and return the next free one."""
    placed.append(box)
    if not box.children:
        box.row = row
        return row + 1
    for child in box.children:
        row = _place(child, row, placed)
    box.row = (box.children[0].row + box.children[-1].row) / 2
    return row


def _draw_box(ax: "Axes", model: C45Classifier, box: _Box, font_size: float) -> None:
    from matplotlib.patches import Rectangle

    words: dict[str, Any] = {
        "size": font_size,
        "va": "center",
        "in_layout": False,
    }
    left, top = box.depth + 0.045, box.row - _BOX_HEIGHT / 2
    if box.node is None:
        ax.text(left, box.row, box.test, color=style.MUTED, **words)
        return
    weights = model.tree_.class_weights[box.node]
    best, total = int(weights.argmax()), weights.sum()
    colour = style.colours(len(weights))[best]
    goes_on = model.tree_.column[box.node] >= 0
    fill = (colour, 0.05 if goes_on else 0.16)
    ax.add_patch(Rectangle((box.depth, top), _BOX_WIDTH, _BOX_HEIGHT, fc=fill, ec=style.FAINT))
    ax.add_patch(Rectangle((box.depth, top), 0.022, _BOX_HEIGHT, fc=colour))
    figures = f": {weights[best] / total:.0%} of {total:,.0f}"
    figures += " …" if goes_on and not box.children else ""
    likeliest = label(model.target_.values[best], max(_LETTERS - len(figures), 6))
    ax.text(left, box.row - 0.17, label(box.test, _LETTERS), color=style.INK, **words)
    ax.text(left, box.row + 0.2, likeliest + figures, color=style.MUTED, **words)
