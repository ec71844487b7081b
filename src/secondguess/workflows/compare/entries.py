"""Running every model on every fold of every table."""

from typing import Any

from secondguess.core.objective import Objective
from secondguess.evaluation.experiments.failures import Failure, report_failure
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.running import StorePath, run_trials
from secondguess.evaluation.experiments.trials import Trial
from secondguess.workflows.compare.result import Entry


def run_entries(
    problems: dict[str | None, Problem],
    objectives: dict[str | None, Objective],
    models: dict[str, Any],
    n_jobs: int | None,
    store: StorePath,
) -> tuple[dict[str | None, dict[str, Entry]], list[Failure]]:
    """By table, the models that got through every fold. If there are none at all, it raises."""
    trials = {
        (table, name): [Trial(problem, model, fold, objectives[table]) for fold in problem.folds]
        for table, problem in problems.items()
        for name, model in models.items()
    }
    outcomes: dict[Trial, Any] = dict(
        run_trials([trial for folds in trials.values() for trial in folds], n_jobs, store)
    )
    entries: dict[str | None, dict[str, Entry]] = {}
    errors = {}
    for (table, name), folds in trials.items():
        found = {trial: outcomes.pop(trial) for trial in folds}
        if raised := [outcome for outcome in found.values() if isinstance(outcome, Exception)]:
            errors[name, table] = raised[0]
            continue
        entries.setdefault(table, {})[name] = Entry(
            [
                trial.predictions(outcome, trial.objective.positive)
                for trial, outcome in found.items()
            ],
            [outcome.fit_seconds for outcome in found.values()],
        )
    if not entries:
        raise next(iter(errors.values()))
    return entries, [report_failure(*where, error) for where, error in errors.items()]
