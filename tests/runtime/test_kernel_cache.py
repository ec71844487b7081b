import importlib
import io
import sys
from pathlib import Path
from types import SimpleNamespace

import numba
import pytest
from numba.core import caching

HELPER = """
from secondguess.runtime.kernels import inner, kernel
STEP = {step}
@{decorator}
def helper(x):
    return x {sign} STEP
def unrelated():
    return {unrelated}
"""
KERNEL = """
from cached_helper import helper
from secondguess.runtime.kernels import kernel
@kernel
def double(x):
    return 2 * helper(x)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Imports the kernel afresh, as a new process would. Gives its answer, and if it compiled."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setattr(numba.config, "CACHE_DIR", "")
    (tmp_path / "cached_kernel.py").write_text(KERNEL)

    def run(step=1, sign="+", unrelated=0, decorator="inner"):
        source = HELPER.format(step=step, sign=sign, unrelated=unrelated, decorator=decorator)
        (tmp_path / "cached_helper.py").write_text(source)
        importlib.invalidate_caches()
        double = importlib.import_module("cached_kernel").double
        answer = double(10)
        del sys.modules["cached_kernel"], sys.modules["cached_helper"]
        return answer, not double.stats.cache_hits

    return run


@pytest.mark.parametrize("decorator", ["inner", "kernel"])
def test_only_a_change_to_what_a_kernel_uses_recompiles_it(run, decorator):
    assert run(decorator=decorator) == (22, True)
    assert run(decorator=decorator, unrelated=1) == (22, False)
    assert run(decorator=decorator, sign="-") == (18, True)
    assert run(decorator=decorator, step=5) == (30, True)


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:50], lambda data: data[:200] + bytes(40) + data[240:]],
    ids=["empty", "cut", "changed"],
)
def test_a_damaged_cache_is_replaced(run, tmp_path, suffix, damage):
    run()
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert [run(), run()] == [(22, True), (22, False)]


def test_another_versions_code_under_this_ones_name_is_not_run(run, tmp_path):
    run(), run(step=5)
    first, second = sorted(tmp_path.rglob("*.nbc"))
    first.replace(second)
    assert run(step=5) == (30, True)


def test_a_cache_that_cannot_be_read_or_written_costs_only_time(run, tmp_path):
    run()
    (index,) = tmp_path.rglob("*.nbi")
    index.unlink()
    index.mkdir()  # Unlike permissions, this stops root too.
    assert [run(), run()] == [(22, True), (22, True)]


@pytest.mark.parametrize("has_writable_folder", [True, False])
def test_a_read_only_cache_is_read(run, tmp_path, monkeypatch, has_writable_folder):
    def refuse(dir):
        if not (has_writable_folder and "home" in Path(dir).relative_to(tmp_path).parts):
            raise PermissionError(dir)
        return io.BytesIO()

    run()
    # Numba tries a folder by making a file in it. Permissions would not stop root.
    monkeypatch.setattr(caching, "tempfile", SimpleNamespace(TemporaryFile=refuse))
    home = SimpleNamespace(user_cache_dir=str(tmp_path / "home"))
    monkeypatch.setattr(caching, "AppDirs", lambda **_: home)
    assert run() == (22, False)
    assert run(step=5) == (30, True)
    if has_writable_folder:
        assert run(step=5) == (30, False)


def test_an_empty_folder_that_is_asked_for_hides_the_others(run, tmp_path, monkeypatch):
    run()
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "empty"))
    assert run() == (22, True)
