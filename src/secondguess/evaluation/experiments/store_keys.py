"""The key of a stored result: everything that the result depends on."""

import hashlib
import inspect
import pickle
import sys
from functools import cache
from io import BytesIO
from pathlib import Path
from types import FunctionType
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone

from secondguess.core.folds import Fold
from secondguess.evaluation.experiments.problem import Problem
from secondguess.evaluation.experiments.trials import Trial
from secondguess.model_text.spelling import model_text
from secondguess.runtime.code_version import code_version
from secondguess.runtime.errors import notice
from secondguess.table.examples import Examples


class StoreKeys:
    """Makes the keys of one run, in which each table, fold and model is read only once."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[Any, str | None]] = {}

    def __call__(self, trial: Trial) -> str | None:
        """None if the model's settings cannot be told from another's."""
        parts = [
            self._once(_problem_digest, trial.problem),
            self._once(_fold_digest, trial.fold),
            self._once(_model_digest, trial.model),
        ]
        if trial.objective.sets_answers:
            parts.append(_digest(trial.objective))
        return None if None in parts else _digest(code_version(), *parts)

    def _once(self, digest: Any, thing: Any) -> str | None:
        if id(thing) not in self._digests:
            self._digests[id(thing)] = thing, digest(thing)  # Held, so that its id stays its own.
        return self._digests[id(thing)][1]


def _digest(*parts: Any) -> str:
    whole = hashlib.sha256()
    for part in parts:
        data: Any = (
            np.ascontiguousarray(part) if isinstance(part, np.ndarray) else repr(part).encode()
        )
        whole.update(hashlib.sha256(data).digest())
    return whole.hexdigest()


def _problem_digest(problem: Problem) -> str:
    def parts(rows: Examples) -> tuple[Any, ...]:
        # Groups and times change a model's inner folds.
        keys = [("groups", rows.groups), ("times", rows.times)]
        given = (part for pair in keys if pair[1] is not None for part in pair)
        return rows.table.schema, rows.table.cells, rows.target, rows.y, rows.weights, *given

    is_apart = problem.tested is not problem.examples
    return _digest(*parts(problem.examples), *(parts(problem.tested) if is_apart else ()))


def _fold_digest(fold: Fold) -> str:
    return _digest(*(rows.astype(np.int64) for rows in fold))


def _model_digest(model: Any) -> str | None:
    """Every option but the number of threads, and the code of any part that is not ours."""
    if isinstance(model, str):
        return _digest(model)
    model = clone(model)
    model.set_params(**{name: None for name in model.get_params() if _is_threads(name)})
    finder = _ModuleFinder(BytesIO())
    try:
        finder.dump(model)
        modules = [_module_digest(name) for name in sorted(finder.modules)]
        return _digest(joblib.hash(model, "sha1"), modules)
    except (pickle.PicklingError, AttributeError, TypeError, OSError):
        notice(
            f"Results of {model_text(model):.80} are not stored: it holds code, such as a lambda, "
            "whose changes could not be noticed. Define that at the top level of a module."
        )
        return None


def _is_threads(option: str) -> bool:
    return option.split("__")[-1] == "n_jobs"


class _ModuleFinder(pickle.Pickler):
    """Lists the modules of the classes and functions in an object."""

    def __init__(self, file: BytesIO) -> None:
        super().__init__(file)
        self.modules: set[str] = set()

    def reducer_override(self, thing: Any) -> Any:
        if isinstance(thing, type | FunctionType):
            self.modules.update(part.__module__ for part in getattr(thing, "__mro__", [thing]))
        return NotImplemented


@cache
def _module_digest(name: str) -> str:
    package = name.partition(".")[0]
    if package == "secondguess" or package in sys.stdlib_module_names:
        return ""
    source = Path(inspect.getfile(sys.modules[name])).read_bytes()
    return _digest(name, getattr(sys.modules[package], "__version__", None), source)
