"""The plot of a search's best settings."""

from __future__ import annotations

from typing import TYPE_CHECKING

from secondguess.report.document import Picture
from secondguess.report.plots.scores import scores_picture

if TYPE_CHECKING:
    from secondguess.workflows.tune.result import Tuning

MOST_SETTINGS = 10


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
