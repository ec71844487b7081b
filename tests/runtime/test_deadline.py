from numba.core.compiler_lock import global_compiler_lock

from secondguess.runtime.deadline import now


def test_the_clock_stands_still_only_while_numba_compiles():
    with global_compiler_lock:
        stopped = now()
        with global_compiler_lock:
            sum(range(100_000))
        assert now() == stopped
    sum(range(100_000))
    assert now() > stopped
