"""Finding the package's kernels."""

import re
from importlib import import_module
from pathlib import Path

import secondguess
from secondguess.runtime.kernels import _cached_kernels


def package_kernels():
    """Every kernel that Python calls, in any module."""
    for file in (package := Path(secondguess.__file__).parent).rglob("*.py"):
        if re.search(r"^@\w*kernel\b", file.read_text("utf-8"), re.MULTILINE):
            import_module(".".join(file.relative_to(package.parent).with_suffix("").parts))
    return [each for each in _cached_kernels if each.__module__.startswith("secondguess.")]
