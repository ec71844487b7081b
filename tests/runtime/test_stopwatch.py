from numba.core.compiler_lock import global_compiler_lock

from secondguess.runtime.stopwatch import working_seconds


def test_the_clock_stands_still_only_while_numba_compiles():
    with global_compiler_lock:
        stopped = working_seconds()
        with global_compiler_lock:
            sum(range(100_000))
        assert working_seconds() == stopped
    sum(range(100_000))
    assert working_seconds() > stopped
