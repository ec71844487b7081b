"""After ``compile``, nothing compiles."""

import subprocess
import sys

import pytest
from kernel_support import package_kernels
from support import mixed_table, priced_table

import secondguess as sg
from secondguess.runtime.kernel_cache import KernelCache
from secondguess.workflows.compile import run as jobs

# The cache also holds what other tests compiled, so this asks that no new types are even loaded.
LATER_RUNS = """
import secondguess as sg
from secondguess.runtime.kernels import always_compiled, compiled_kernels

sg.compile(n_jobs=1)
before = compiled_kernels()
with always_compiled():
    sg.inspect("classes.csv", "class")
    for model in ["auto(cv=2)", "nb+c45", "knn", "tan", "mlp(max_iter=2)", "perceptron"]:
        sg.train("classes.csv", "class", model=model, output="model.sg", n_jobs=1)
        sg.predict("model.sg", "classes.csv")
    for model, file in [("c45", "classes.csv"), ("forest", "prices.csv"), ("knn", "prices.csv")]:
        sg.train(file, model=model, output="model.sg", n_jobs=1)
        sg.predict("model.sg", file, reasons=int(model != "knn") or None)
    sg.train("classes.csv", model="forest(n_estimators=10)", output="model.sg", n_jobs=1)
    sg.audit("model.sg", "new.csv")
    sg.monitor("model.sg", "new.csv")
    sg.cluster("classes.csv", "class")
assert compiled_kernels() == before, set(compiled_kernels()) - set(before)
"""


def test_every_kernel_is_saved():
    listed = sg.compile(n_jobs=1).to_frame()["kernel"]
    kernels = package_kernels()
    assert set(listed) == {f"{each.__module__}.{each.__name__}" for each in kernels}
    assert all(each._cache.signatures() for each in kernels)


def test_later_runs_need_no_other_code(tmp_path):
    tables = {"classes": mixed_table(120), "new": mixed_table(120, 1), "prices": priced_table(60)}
    for name, (X, y) in tables.items():
        X.join(y).to_csv(tmp_path / f"{name}.csv", index=False)
    command = [sys.executable, "-c", LATER_RUNS]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_workers_fill_the_folder_that_is_asked_for(tmp_path, monkeypatch):
    def job():
        from secondguess.learners.laplace import LaplaceRidge

        LaplaceRidge().fit([[0.0], [1.0]], [0, 1])

    # This process keeps its own folder, so whatever is in the new one came from the workers.
    package_kernels()
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr("secondguess.workflows.compile.run.JOBS", [job, job])
    sg.compile(n_jobs=2)
    assert list(tmp_path.rglob("laplace._distances*.nbc"))


def test_a_cache_that_was_not_saved_is_an_error(monkeypatch):
    monkeypatch.setattr("secondguess.workflows.compile.run.JOBS", [jobs.bayes])
    monkeypatch.setattr(KernelCache, "signatures", lambda self: set())
    with pytest.raises(OSError, match="Set NUMBA_CACHE_DIR"):
        sg.compile()


def test_no_processes_is_an_error():
    with pytest.raises(sg.OptionError, match="n_jobs"):
        sg.compile(n_jobs=0)
