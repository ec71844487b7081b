"""Running the paper's experiment on a folder of its tables."""

from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from secondguess.evaluation.experiments.running import StorePath, run_batches
from secondguess.evaluation.experiments.trials import Outcome, Trial, report_failure
from secondguess.io.datasets import Names, as_names
from secondguess.io.outputs import FilePath
from secondguess.runtime.errors import OptionError, suggestion
from secondguess.workflows.options import (
    using,
)
from secondguess.workflows.reproduce.protocol import (
    ASSORTERS,
    MEANS,
    RECTIFIERS,
    Family,
    find_tables,
    paper_problem,
)
from secondguess.workflows.reproduce.result import Reproduction, TableRun


def reproduce(
    folder: FilePath,
    models: Names = None,
    *,
    store: StorePath = None,
    scheduler: Any = None,
    n_jobs: int | None = -1,
) -> Reproduction:
    """Run the paper's experiment, and show its published figures beside ours.

    Parameters
    ----------
    folder : path
        Holds some or all of the paper's 33 ARFF files.
    models : str or list of str, optional
        Such as ``"aode+c45+append, 5nn"``. By default, all 40.
    store, scheduler, n_jobs
        As for ``compare``.
    """
    chosen = list(MEANS) if models is None else _find_models(",".join(as_names(models)))
    by_first_learner = defaultdict(list)
    for model in chosen:
        by_first_learner[model.split("+")[0]].append(model)

    paths = find_tables(Path(folder).expanduser())
    problems = {name: paper_problem(name, path) for name, path in paths.items()}
    trials = {
        (name, model): [Trial(problem, model, fold) for fold in problem.folds]
        for name, problem in problems.items()
        for model in chosen
    }
    families = [
        list(family)
        for name in problems
        for related in by_first_learner.values()
        for family in zip(*(trials[name, model] for model in related), strict=True)
    ]
    with using(scheduler):
        outcomes: dict[Trial, Any] = dict(run_batches(_run_family, families, n_jobs, store))
    errors = {
        where: outcomes[trial]
        for where, folds in trials.items()
        for trial in reversed(folds)
        if isinstance(outcomes[trial], Exception)
    }
    # Means are comparable only over tables that every model got through.
    runs = {
        name: TableRun(
            paths[name].stem,
            problem,
            {model: [outcomes[trial].answers for trial in trials[name, model]] for model in chosen},
        )
        for name, problem in problems.items()
        if not any((name, model) in errors for model in chosen)
    }
    if not runs:
        raise next(iter(errors.values()))
    failures = [
        report_failure(model, paths[name].stem, error) for (name, model), error in errors.items()
    ]
    return Reproduction(chosen, runs, failures)


def _run_family(trials: list[Trial]) -> list[Outcome]:
    """The paper reports neither probabilities nor times."""
    answers = Family(trials[0].problem, trials[0].fold, [trial.model for trial in trials]).run()
    nothing = np.empty((len(trials[0].fold.test), 0))
    return [Outcome(answers[trial.model], nothing, 0.0) for trial in trials]


def _find_models(text: str) -> list[str]:
    names = ["".join(name.lower().split()) for name in text.split(",")]
    for name in names:
        if name not in MEANS:
            raise OptionError(
                f"The paper has no model {name!r}.{suggestion(name, MEANS)} Its assorters are "
                f"{', '.join(ASSORTERS)}, and its rectifiers {', '.join(RECTIFIERS)}. "
                "Name one alone, or a pair such as aode+c45 or aode+c45+append."
            )
    return list(dict.fromkeys(names))
