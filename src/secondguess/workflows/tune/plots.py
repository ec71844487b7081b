"""The plot of a search's best settings."""

from typing import TYPE_CHECKING

from secondguess.report.document import Picture
from secondguess.report.plots import style
from secondguess.report.plots.scores import scores_picture
from secondguess.runtime.errors import OptionError
from secondguess.workflows.tune.result import Tuning

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MOST_SETTINGS = 10


def tuning_results(tuning: Tuning, *, ax: "Axes | None" = None) -> "Axes":
    """The best settings that ``tune`` tried, fold by fold, against the untuned model."""
    if not isinstance(tuning, Tuning):
        raise OptionError(f"This picture needs the result of tune, not {type(tuning).__name__}.")
    return style.draw(tuning_picture(tuning), ax)


def tuning_picture(tuning: Tuning) -> Picture:
    search, best = tuning._search, tuning.to_frame().iloc[:MOST_SETTINGS, :-2]
    names = [
        ", ".join(f"{path.split('__')[-1]}={value}" for path, value in setting.dropna().items())
        for _, setting in best.iterrows()
    ]
    scores = search.scores[:, best.index]
    title = f"The {'best ' * (len(best) < len(search.settings))}settings, fold by fold"
    return scores_picture(
        title, names, scores, search.metric, ("the untuned model", tuning.untuned_score)
    )
