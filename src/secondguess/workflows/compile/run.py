"""Filling Numba's cache, by small jobs that between them call every kernel.

Numba learns the types from a call, so running the learners is what keeps them right.
"""

from collections.abc import Callable
from dataclasses import dataclass
from os.path import commonpath
from typing import Any

import numpy as np
import pandas as pd
from joblib import effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor
from numba.core.registry import cpu_target

from secondguess.learners.boosted_trees.estimator import BoostedTrees
from secondguess.learners.laplace import LaplaceRidge
from secondguess.learners.neural.recurrent import RecurrentRegressor
from secondguess.learners.neural.tabular.estimator import TabularNetwork
from secondguess.learners.som.estimator import SelfOrganizingMap
from secondguess.model_text.making import make_model
from secondguess.report.document import Cell, Document, Grid
from secondguess.report.result import Result
from secondguess.runtime.errors import OptionError
from secondguess.runtime.kernels import CompiledKernel, always_compiled, compiled_kernels
from secondguess.runtime.progress import progress_bar
from secondguess.workflows.explain.run import explain
from secondguess.workflows.options import check_run_options


def _table(n_rows: int = 200) -> tuple[pd.DataFrame, pd.Series]:
    """Numbers and categories, and a numeric target whose sign gives the classes."""
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(n_rows, 2)), columns=["width", "height"])
    X["colour"] = random.choice(["red", "green", "blue"], n_rows)
    return X, X["width"] + (X["colour"] == "red") + random.normal(0, 0.5, n_rows)


def _classify(model: Any, n_rows: int = 200) -> Any:
    X, y = _table(n_rows)
    fitted = (make_model(model) if isinstance(model, str) else model).fit(X, y > 0)
    fitted.predict_proba(X)
    return fitted


def forest() -> None:
    fitted = _classify("forest(n_estimators=40, oob_score=True)")
    explain(fitted, _table(5)[0], row=1, n_jobs=1)


def regression_forest() -> None:
    make_model("forest(n_estimators=2, min_samples_split=2)", regression=True).fit(*_table())


def c45() -> None:
    explain(_classify("c45"), _table(5)[0], row=1, n_jobs=1)


def networks() -> None:
    _classify("mlp(max_iter=1, n_bins=4)")
    _classify("mlp(max_iter=1, solver=sgd)")
    _classify(TabularNetwork(max_epochs=1))
    RecurrentRegressor(max_iter=1).fit_series(_table()[1])


def bayes() -> None:
    _classify("aode")
    _classify("tan(criterion=bayes)")


def boosted_trees() -> None:
    _classify(BoostedTrees(learning_rate=0.5))
    # Trees of over 255 nodes are numbered in a wider type.
    _classify(BoostedTrees(learning_rate=0.5, n_leaves=200, leaf_rows=1, ridge=0.0), 3000)


def distances() -> None:
    _classify("knn")
    _classify(LaplaceRidge())
    SelfOrganizingMap(shape=(10, 10)).fit(_table()[0])


# The longest first, so that the workers end together.
JOBS = [forest, regression_forest, c45, networks, bayes, distances, boosted_trees]


def run_job(job: Callable[[], None]) -> None:
    with always_compiled():
        job()


@dataclass(frozen=True, eq=False, repr=False)
class Compilation(Result):
    """What ``compile`` left in the cache. ``to_frame`` lists the kernels."""

    _kernels: list[CompiledKernel]

    @property
    def folder(self) -> str:
        """The folder that holds the cache, in subfolders."""
        return commonpath([kernel.folder for kernel in self._kernels])

    def _document(self) -> Document:
        records = pd.DataFrame(
            [(kernel.name, kernel.n_signatures) for kernel in self._kernels],
            columns=["kernel", "signatures"],
        )
        _, processor, _ = cpu_target.target_context.codegen().magic_tuple()
        facts = {"folder": self.folder, "processor": processor}
        grid = Grid(list(facts), [[Cell(text) for text in facts.values()]], n_labels=2)
        note = (
            "Another kind of processor compiles them again. To serve any kind, set "
            "NUMBA_CPU_NAME=generic, both here and where the models run."
        )
        finding = f"All {len(records)} kernels are compiled."
        return Document(finding, [grid], [] if processor == "generic" else [note], records, facts)


def compile(*, n_jobs: int | None = -1) -> Compilation:
    """Compile every kernel into the cache on disk, so that no later run waits for the compiler.

    The cache is in ``NUMBA_CACHE_DIR`` if that is set, and otherwise beside the package. Kernels
    that it already holds are only checked.

    Parameters
    ----------
    n_jobs : int
        The number of processes.
    """
    check_run_options(n_jobs=n_jobs)
    n_workers = min(effective_n_jobs(n_jobs), len(JOBS))
    if n_workers > 1:
        # Numba compiles one function at a time in a process, however many threads wait.
        bar = progress_bar(len(JOBS), verb="Compiling")
        with ProcessPoolExecutor(n_workers) as workers, bar as advance:
            for _ in workers.map(run_job, JOBS):
                advance()
    # Two workers that save one kernel at the same moment can lose it, so this looks again.
    with progress_bar(len(JOBS), verb="Checking" if n_workers > 1 else "Compiling") as advance:
        for job in JOBS:
            run_job(job)
            advance()
    if not (kernels := compiled_kernels()):
        raise OptionError("Numba is switched off. Unset NUMBA_DISABLE_JIT, and compile again.")
    for kernel in kernels:
        if not kernel.is_saved:
            raise OSError(
                f"The compiled code could not be saved in {kernel.folder}. "
                "Set NUMBA_CACHE_DIR to a folder that is writable and has room"
            )
    return Compilation(kernels)
