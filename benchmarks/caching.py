"""Keeping tables and results between runs, in ``benchmarks/.cache``."""

import gzip
import hashlib
import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import secondguess as sg

CACHE = Path(__file__).parent / ".cache"
# The folders of the package on which a model's answers depend.
MODELS = ("table", "core", "learners", "ensembles")


def keep(path: Path, contents: bytes) -> None:
    """Write a file whole or not at all, compressed if its name ends in ``.gz``."""
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.part")
    unfinished.write_bytes(gzip.compress(contents, 1) if path.suffix == ".gz" else contents)
    unfinished.replace(path)


@cache
def source_digest(*places: str) -> str:
    """Of the code in these folders of the package, or in these files, given by their full paths."""
    paths = (Path(sg.__file__).parent / place for place in places)
    files = sorted(file for x in paths for file in (x.rglob("*.py") if x.is_dir() else [x]))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def result_path(benchmark: str, *key: object) -> Path:
    return CACHE / benchmark / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:24]}.json"


def remembered(path: Path, measure: Callable[[], Any], fresh: bool = False) -> Any:
    """The result that this JSON file holds, measured first if there is none."""
    if fresh or not path.exists():
        keep(path, json.dumps(measure(), default=lambda number: number.item()).encode())
    return json.loads(path.read_text())
