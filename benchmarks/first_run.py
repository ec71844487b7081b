"""What a first run costs: the commands with an empty Numba cache, beside their later runs.

    python -m benchmarks.first_run
    python -m benchmarks.first_run --against OTHER/src

``--against`` names the source folder of another version, whose first ``train`` is timed too. Times
by the clock need an idle machine. CPU seconds include child processes.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import secondguess as sg
from benchmarks.tables import table_file
from benchmarks.timing import timed


def seconds(arguments: list[str | Path], cache: Path, source: Path) -> np.ndarray:
    """By the clock and on the CPU, for one command in a new process."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": str(source)}
    command = [sys.executable, "-m", "secondguess", *map(str, arguments)]
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    clock, _ = timed(
        lambda: subprocess.run(command, env=environment, capture_output=True, check=True)
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([clock, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime])


def show(name: str, figures: np.ndarray) -> None:
    print(f"{name:<36}{figures[0]:8.2f}{figures[1]:8.2f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", type=Path)
    parser.add_argument("--file", type=Path, help="default: titanic")
    parser.add_argument("--target", default="survived")
    parser.add_argument("--repeats", type=int, default=3, help="of predict; the median is shown")
    options = parser.parse_args()
    options.file = options.file or table_file("messy/titanic.csv")
    ours = Path(sg.__file__).parents[1]
    print(f"{'':<36}{'clock':>8}{'CPU':>8}")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train = ["train", options.file, "--target", options.target, "-o"]
        show("first train", first := seconds([*train, folder / "first.sg"], folder / "ours", ours))
        show("later train", seconds([*train, folder / "later.sg"], folder / "ours", ours))
        if options.against:
            other = seconds([*train, folder / "other.sg"], folder / "other", options.against)
            show("the other version's first train", other)
            show("  ours over the other's", first / other)

        def predict(model: str, cache: str) -> np.ndarray:
            arguments = ["predict", folder / f"{model}.sg", options.file, "--probabilities"]
            return seconds([*arguments, "-o", folder / f"{model}.csv"], folder / cache, ours)

        # A small job leaves the cache empty, so the best that a later run can do needs a full one.
        show("compile, after train", seconds(["compile"], folder / "ours", ours))
        runs = [
            (
                predict("first", f"empty{run}"),
                predict("first", f"empty{run}"),
                predict("later", "ours"),
            )
            for run in range(options.repeats)
        ]
        first, second, compiled = np.median(runs, axis=0)
        show("first predict", first)
        show("second predict", second)
        show("predict after compile", compiled)
        show("  first over the quicker of those", first / np.minimum(second, compiled))
        is_same = (folder / "first.csv").read_bytes() == (folder / "later.csv").read_bytes()
        print(f"The same predictions with an empty cache and a full one: {is_same}")


if __name__ == "__main__":
    main()
