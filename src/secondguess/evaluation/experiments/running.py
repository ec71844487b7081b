"""Running an experiment's trials: only those that are not stored, and on past any that fail."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, nullcontext
from typing import TypeAlias

from secondguess.core.estimators.prepared import PreparedModel
from secondguess.evaluation.experiments.store import StoreKeys, open_store
from secondguess.evaluation.experiments.trials import Outcome, Trial, error_text
from secondguess.model_text.names import model_text
from secondguess.runtime.errors import counted, notice
from secondguess.runtime.options import NONE, SHARED_RULES, Rule
from secondguess.runtime.parallel import as_finished
from secondguess.runtime.progress import progress_bar

StorePath: TypeAlias = str | os.PathLike[str] | None

_PATH = Rule("a file's path", lambda value: isinstance(value, str | os.PathLike)) | NONE


def run_trials(
    trials: Sequence[Trial], n_jobs: int | None, store: StorePath
) -> Iterator[tuple[Trial, Outcome | Exception]]:
    """Each trial with its outcome, or with the error that stopped it, in no fixed order."""
    return run_batches(_run_each, [[trial] for trial in trials], n_jobs, store)


def run_batches(
    work: Callable[[list[Trial]], list[Outcome]],
    batches: Sequence[list[Trial]],
    n_jobs: int | None,
    store: StorePath,
) -> Iterator[tuple[Trial, Outcome | Exception]]:
    """As ``run_trials``, for trials that are cheaper together. ``work`` gets the missing ones."""
    SHARED_RULES["n_jobs"].check("n_jobs", n_jobs)
    _PATH.check("store", store)
    trials = [trial for batch in batches for trial in batch]
    with nullcontext() if store is None else open_store(store) as kept:
        keys = dict(zip(trials, map(StoreKeys(), trials), strict=True)) if kept else {}
        done = set()
        for trial, key in keys.items():
            if kept and key and (stored := kept.get(key)):
                done.add(trial)
                yield trial, stored
        if kept and kept.n_damaged:
            notice(f"{store} has {counted(kept.n_damaged, 'damaged result')}, to be fitted again.")
        if done:
            notice(f"{store} already has {len(done):,} of the {len(trials):,} fits.")
        missing = [rest for batch in batches if (rest := [t for t in batch if t not in done])]
        with (
            progress_bar(len(trials), len(done)) as advance,
            closing(as_finished(work, missing, n_jobs)) as finished,
        ):
            for position, found in finished:
                for place, trial in enumerate(missing[position]):
                    outcome = found if isinstance(found, Exception) else found[place]
                    if kept and (key := keys[trial]):
                        if isinstance(outcome, Exception):
                            kept.put_failure(key, _name(trial), error_text(outcome))
                        else:
                            outcome = kept.put(key, _name(trial), outcome)
                    advance()
                    yield trial, outcome


def _run_each(trials: list[Trial]) -> list[Outcome]:
    return [trial.run() for trial in trials]


def _name(trial: Trial) -> str:
    model = trial.model.estimator if isinstance(trial.model, PreparedModel) else trial.model
    return model if isinstance(model, str) else model_text(model)
