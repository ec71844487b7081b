"""An object beside each Dask worker, in a process of its own and with a folder on its disk.

LightGBM's distributed training needs that. When one machine dies, the others abort or wait for
ever, inside the library, and only ending a process stops them. The workers stay unharmed.
"""

import asyncio
import os
import pickle
import shutil
import subprocess
import sys
import uuid
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

_POLL_SECONDS = 0.5
# A process whose client has been silent for this long is ended.
_ABANDONED_SECONDS = 3600


class WorkerProcesses:
    """``make`` builds each object, from its folder, its host and its number of threads."""

    def __init__(self, client: Any, make: Callable[[Path, str, int], Any]) -> None:
        self.name = f"secondguess-{uuid.uuid4().hex}"
        self._client, self._make = client, pickle.dumps(make)

    def call(self, method: str, arguments: Mapping[str, tuple[Any, ...]]) -> dict[str, Any]:
        """On these workers at once, each with its own arguments. The first failure is raised."""
        for worker, own in arguments.items():
            self._run(_post, worker, self._make, pickle.dumps((method, own)))
        results: dict[str, Any] = {}
        while waiting := [worker for worker in arguments if worker not in results]:
            for worker in waiting:
                if (reply := self._run(_reply, worker)) is None:
                    continue
                if isinstance(result := pickle.loads(reply), Exception):
                    # The loss of one makes the others fail, so it is the better explanation.
                    self._require(*arguments)
                    raise ConnectionError(
                        f"Training failed on the worker at {worker} ({result!s:.200}), so there is "
                        "no model. Check that the workers have memory and disk to spare, and can "
                        "reach each other on any port."
                    ) from result
                results[worker] = result
        return {worker: results[worker] for worker in arguments}

    def close(self) -> None:
        if self._client.status == "running":
            with suppress(OSError, RuntimeError):
                self._client.run(_close, self.name, on_error="ignore")

    def _run(self, function: Callable[..., Any], worker: str, *arguments: Any) -> Any:
        self._require(worker)
        try:
            return self._client.run(function, self.name, *arguments, workers=[worker])[worker]
        except OSError as error:
            raise _lost(worker) from error

    def _require(self, *workers: str) -> None:
        alive = self._client.nthreads()
        if lost := [worker for worker in workers if worker not in alive]:
            raise _lost(lost[0])


def _lost(worker: str) -> ConnectionError:
    return ConnectionError(
        f"The worker at {worker} was lost with its rows, so there is no model. Run this again. If "
        "it ran out of memory, add workers."
    )


def folder_of(name: str, worker: Any) -> Path:
    """Dask clears a worker's directory after it has died."""
    (folder := Path(worker.local_directory, name)).mkdir(exist_ok=True)
    return folder


class _Process:
    """As its worker sees it. The methods return at once, since they run on the event loop."""

    def __init__(self, name: str, worker: Any, make: bytes) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self._thread = ThreadPoolExecutor(1)
        self._timer: asyncio.TimerHandle | None = None
        self._abandon = lambda: _close(name, worker)
        self.post(pickle.dumps((make, (folder_of(name, worker), worker.ip, worker.state.nthreads))))

    def post(self, request: bytes) -> None:
        self.reply: Future[bytes] = self._thread.submit(self._exchange, request)
        self.keep_alive()

    def keep_alive(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = asyncio.get_running_loop().call_later(_ABANDONED_SECONDS, self._abandon)

    def end(self) -> None:
        if self._timer:
            self._timer.cancel()
        self._child.kill()
        self._thread.submit(self._child.__exit__, None, None, None)
        self._thread.shutdown(wait=False)

    def _exchange(self, request: bytes) -> bytes:
        assert self._child.stdin and self._child.stdout
        try:
            _send(request, self._child.stdin)
            return pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            return pickle.dumps(RuntimeError(f"its process ended with {self._child.wait()}"))


_processes: dict[tuple[str, str], _Process] = {}


def _post(name: str, make: bytes, request: bytes, dask_worker: Any) -> None:
    if (key := (name, dask_worker.address)) not in _processes:
        _processes[key] = _Process(name, dask_worker, make)
    _processes[key].post(request)


async def _reply(name: str, dask_worker: Any) -> bytes | None:
    if (process := _processes.get((name, dask_worker.address))) is None:
        raise _lost(dask_worker.address)  # Another has taken its address.
    process.keep_alive()
    await asyncio.wait([asyncio.wrap_future(process.reply)], timeout=_POLL_SECONDS)
    return process.reply.result() if process.reply.done() else None


def _close(name: str, dask_worker: Any) -> None:
    if process := _processes.pop((name, dask_worker.address), None):
        process.end()
    shutil.rmtree(folder_of(name, dask_worker), ignore_errors=True)


def _send(message: bytes, pipe: Any) -> None:
    pickle.dump(message, pipe)
    pipe.flush()


def _serve(requests: BinaryIO, replies: BinaryIO) -> None:
    """The work has a thread of its own, so that the worker's death is noticed at any time."""
    make, arguments = pickle.loads(pickle.load(requests))
    target, thread = pickle.loads(make)(*arguments), ThreadPoolExecutor(1)
    _send(pickle.dumps(None), replies)

    def answer(request: bytes) -> None:
        try:
            method, arguments = pickle.loads(request)
            result = getattr(target, method)(*arguments)
        except Exception as error:
            result = RuntimeError(f"{type(error).__name__}: {error}")
        _send(pickle.dumps(result), replies)

    with suppress(EOFError, pickle.UnpicklingError):
        while True:
            thread.submit(answer, pickle.load(requests))
    os._exit(0)


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "wb") as own_pipe:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # Nothing printed may pass for a reply.
        _serve(sys.stdin.buffer, own_pipe)
