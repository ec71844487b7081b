"""A real Dask scheduler and worker processes, which listen only on loopback."""

import subprocess
import sys
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace


@contextmanager
def local_cluster(folder, n_workers):
    import distributed

    file = str(folder / "scheduler.json")
    shared = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]

    def start(*words):
        command = [sys.executable, "-m", "dask", *words, *shared, "--scheduler-file", file]
        process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
        stack.callback(process.kill)
        return process

    with ExitStack() as stack:
        start("scheduler", "--port", "0")
        alone = ["--no-nanny", "--nthreads", "1", "--local-directory", str(folder)]
        workers = [start("worker", *alone) for _ in range(n_workers)]
        client = distributed.Client(scheduler_file=file, timeout=120, set_as_default=False)
        stack.enter_context(client).wait_for_workers(n_workers, timeout=120)
        yield SimpleNamespace(client=client, workers=workers, folder=folder)
