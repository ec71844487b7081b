"""Telling whether two runs, or two machines, have the same code."""

import hashlib
from fnmatch import fnmatchcase
from functools import cache
from importlib.metadata import version
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]
# Nothing in these can change a score. A ``*`` also matches folders.
_PRESENTATION = ("cli/*", "report/*", "plots.py", "workflows/*result.py", "workflows/*/plots.py")
_LIBRARIES = ("numpy", "scipy", "scikit-learn", "numba", "lightgbm")


@cache
def code_version() -> dict[str, str]:
    """Ours is a hash of the source, since a checkout changes without a new version number."""
    digest = hashlib.sha256()
    for parts in sorted(path.relative_to(_PACKAGE).parts for path in _PACKAGE.rglob("*.py")):
        if not any(fnmatchcase("/".join(parts), pattern) for pattern in _PRESENTATION):
            digest.update(repr((parts, _PACKAGE.joinpath(*parts).read_text("utf-8"))).encode())
    return {"secondguess": digest.hexdigest()[:16]} | {name: version(name) for name in _LIBRARIES}
