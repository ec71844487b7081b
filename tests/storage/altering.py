"""Loads and uses many altered copies of model files, and prints each overrun of a kernel.

Run with NUMBA_DISABLE_JIT=1, so that a read outside an array raises, and crashes nothing:

    python -m storage.altering FOLDER ALTERATIONS_A_MODEL [--unchecked]
"""

import copy
import functools
import json
import math
import signal
import sys
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path

import numpy as np
from sklearn.base import is_classifier
from storage.editing import opened, sealed

import secondguess as sg
import secondguess.runtime.kernels


class Overrun(BaseException):
    """Not an Exception, so that ``load`` cannot take it for ordinary damage."""


def watched_kernel(function=None, **options):
    if function is None:
        return watched_kernel

    @functools.wraps(function)
    def watched(*arguments):
        try:
            return function(*arguments)
        except IndexError as error:
            raise Overrun(f"{function.__name__}: {error}") from None

    return watched


def flattened(record):
    """Stands for ``as_pointers``, which exists only in compiled code."""
    fields = [x.reshape(-1) if isinstance(x, np.ndarray) else x for x in record]
    return getattr(record, "_make", tuple)(fields)


def endless(signal_number, frame):
    raise Overrun(f"{frame.f_code.co_name} never ends")


def alter(objects, array_bytes, random):
    """Change a whole number in an array, an array's size, or a value anywhere. Says which."""
    arrays = [at for at, item in enumerate(objects) if item[0] == "array" and math.prod(item[2])]
    whole = [at for at in arrays if objects[at][1][1] in "iub"]
    choice = random.random()
    if whole and choice < 0.6:
        at = random.choice(whole)
        _, dtype, shape, _, offset = objects[at]
        cells = np.frombuffer(array_bytes, dtype, math.prod(shape), offset)
        place = random.integers(len(cells))
        old = int(cells[place])
        cells[place] = np.array(random.choice([0, -1, -9, old + 1, old - 1, old + 40, 10**6]))
        return f"object {at}, item {place}: {old} to {cells[place]}"
    if arrays and choice < 0.8:
        at = random.choice(arrays)
        shape = objects[at][2]
        axis = random.integers(len(shape))
        shape[axis] = int(random.choice([0, 1, shape[axis] - 1]))
        return f"object {at}: shape {shape}"
    at = int(random.integers(len(objects)))
    holder = objects[at][-1]
    if not isinstance(holder, list | dict) or not holder:
        return "nothing"
    key = list(holder if isinstance(holder, dict) else range(len(holder)))
    key = key[random.integers(len(key))]
    values = [None, 0, -1, 3, 1000, 0.5, "nominal", "numeric", [int(random.integers(at + 1))]]
    holder[key] = values[random.integers(len(values))]
    return f"object {at}, {key}: {holder[key]}"


def overruns(path, count):
    from storage.specimens import examples_for, outputs

    X, random = examples_for(path.stem)[0][:12], np.random.default_rng(0)
    original = opened(path)
    outputs(sg.load(path), X)  # Unaltered, it must work here, or every refusal would mean nothing.
    for _ in range(count):
        objects, array_bytes = copy.deepcopy(original)
        change = alter(objects, array_bytes, random)
        signal.setitimer(signal.ITIMER_VIRTUAL, 3)
        try:
            with suppress(sg.DataError):
                model = sg.load(sealed(path.with_suffix(".altered"), objects, array_bytes))
                with suppress(Exception):  # Python's own errors are no crash.
                    model.predict(X) if is_classifier(model) else outputs(model, X)
        except Overrun as overrun:
            yield f"{change}: {overrun}"
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


if __name__ == "__main__":
    secondguess.runtime.kernels.kernel = watched_kernel
    import_module("secondguess.learners.forest.primitives").as_pointers = flattened
    signal.signal(signal.SIGVTALRM, endless)
    warnings.simplefilter("ignore")
    if "--unchecked" in sys.argv:
        import_module("secondguess.storage.unpacking").is_sound = lambda part: True
    paths = sorted(Path(sys.argv[1]).glob("*.sg"))
    print(json.dumps({path.stem: list(overruns(path, int(sys.argv[2]))) for path in paths}))
