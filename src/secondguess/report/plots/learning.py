"""How a model improved as it learned: member by member, or epoch by epoch."""

from typing import TYPE_CHECKING, Any

import numpy as np

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.model_outputs import (
    fitted_attribute,
    known_classes,
    labelled_rows,
    last_stage,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def error_by_size(
    model: Any, X: Any, y: Any, *, sample_weight: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """The error rate of an ensemble's first 1, 2, 3, ... members. Give rows that it has not seen.

    ``model`` has ``staged_predict``, as bagging, boosting and the forest do.
    """
    staged_predict = fitted_attribute(model, "staged_predict", "bagging, boosting or a forest")
    known = known_classes(model)
    rows = labelled_rows(known, np.shape(X)[0], y, sample_weight)
    truth = np.array(rows.target.values, dtype=object)[rows.y]
    errors = [
        np.average(np.asarray(predicted)[rows.table.codes(0)] != truth, weights=rows.weights)
        for predicted in staged_predict(X)
    ]

    def draw(ax: "Axes") -> None:
        _draw_steps(ax, errors, style.BLUE)
        ax.set(xlabel="members", ylabel="error rate")
        ax.set_ylim(bottom=0)
        style.percent_ticks(ax.yaxis)

    return style.draw(Picture("Error against ensemble size", draw), ax)


def loss_curve(model: Any, *, ax: "Axes | None" = None) -> "Axes":
    """A network's loss after each epoch, on its training rows and on any that it held out."""
    network = last_stage(model)
    fitted_attribute(network, "loss_curve_", "a neural network")
    return style.draw(loss_picture(network), ax)


def loss_picture(network: Any) -> Picture:
    held_out = getattr(network, "validation_loss_curve_", None)

    def draw(ax: "Axes") -> None:
        lines = {"training rows": _draw_steps(ax, network.loss_curve_, style.BLUE)}
        if held_out:
            lines["held-out rows"] = _draw_steps(ax, held_out, style.ORANGE)
            kept = network.best_iter_
            lines[f"kept epoch {kept}"] = ax.axvline(kept, color=style.MUTED, ls="--", lw=0.8)
        style.legend(ax, list(lines.values()), list(lines))
        ax.set(xlabel="epoch", ylabel="loss")

    return Picture("Loss in training", draw)


def _draw_steps(ax: "Axes", values: Any, colour: str) -> Any:
    ax.grid(color=style.GRID)
    ax.locator_params(axis="x", integer=True)
    marker = "." if len(values) <= 20 else ""
    return ax.plot(np.arange(len(values)) + 1, values, color=colour, marker=marker, lw=1.6)[0]
