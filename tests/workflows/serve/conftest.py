import threading
from contextlib import ExitStack

import pytest
from workflows.serve.calls import X, Y, wait_until

import secondguess as sg
from secondguess.workflows.serve import server


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.sg"
    sg.train(X, Y, model="logistic", output=path)
    return path


@pytest.fixture
def started(monkeypatch):
    """Each server that is ready in this process, and its port."""
    found, startup = [], server._Server.startup

    async def note(self, sockets):
        await startup(self, sockets)
        found.append((self, sockets[0].getsockname()[1]))

    monkeypatch.setattr(server._Server, "startup", note)
    return found


@pytest.fixture
def start(model, started):
    """Gives the port of ``sg.serve`` in this process, where its parts can be held up."""

    def start(**options):
        options["port"] = 0
        thread = threading.Thread(target=sg.serve, args=[model], kwargs=options, daemon=True)
        thread.start()
        wait_until(lambda: started or not thread.is_alive())
        running, port = started.pop()
        stack.callback(thread.join)
        stack.callback(setattr, running, "should_exit", True)
        return port

    with ExitStack() as stack:
        yield start


@pytest.fixture
def in_thread(start):
    return start(max_megabytes=0.001)
