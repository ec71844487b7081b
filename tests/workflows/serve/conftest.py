from contextlib import ExitStack

import pytest
from workflows.serve.calls import X, Y, noting_starts, serving_in_thread

import secondguess as sg


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("serve") / "model.sg"
    sg.train(X, Y, model="logistic", output=path)
    return path


@pytest.fixture
def started():
    with noting_starts() as found:
        yield found


@pytest.fixture
def start(model):
    with ExitStack() as stack:
        yield lambda **options: stack.enter_context(serving_in_thread(model, **options))


@pytest.fixture
def in_thread(start):
    return start(max_megabytes=0.001)
