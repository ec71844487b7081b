import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import secondguess as sg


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
