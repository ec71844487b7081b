import signal
import subprocess
import sys

SCRIPT = """
import signal, threading, time
from secondguess.runtime import atomic as interrupts

interrupts._PAUSE_SECONDS = 0.1
lock = threading.Lock()

def clean():
    with lock:
        print("cleaned", flush=True)

with interrupts.cleaning_up(clean):
    with lock:
        signal.raise_signal(signal.SIGTERM)
    time.sleep(60)
"""


def test_a_signal_that_comes_under_a_lock_that_cleaning_needs_still_ends_the_process():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, timeout=30)
    assert (done.returncode, done.stdout) == (-signal.SIGTERM, b"cleaned\n")
