import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from storage.specimens import fitted

import secondguess as sg


@pytest.fixture(scope="module")
def saved_folder(request, tmp_path_factory):
    """A file for each specimen that this module's selected tests name."""
    folder = tmp_path_factory.mktemp("specimens")
    for item in request.session.items:
        if item.module is request.module and "saved_folder" in item.fixturenames:
            name = item.callspec.params["name"]
            sg.save(fitted(name), folder / f"{name}.sg")
    return folder


@pytest.fixture(scope="session")
def in_new_process():
    def run(*arguments, **variables):
        folders = [Path(__file__).parents[1], Path(sg.__file__).parents[1]]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, folders))} | variables
        command = [sys.executable, *map(str, arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run
