"""Filling Numba's cache, as the last step in building a container image."""

from joblib import effective_n_jobs
from joblib.externals.loky import ProcessPoolExecutor

from secondguess.runtime.errors import OptionError
from secondguess.runtime.kernels import compiled_kernels
from secondguess.runtime.progress import progress_bar
from secondguess.workflows.compile.jobs import JOBS, run_job
from secondguess.workflows.compile.result import Compilation
from secondguess.workflows.options import check_run_options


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
        # Numba compiles one function at a time in a process, however many threads ask.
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
