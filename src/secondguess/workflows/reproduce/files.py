"""Finding the paper's tables in a folder."""

import re
from pathlib import Path

from secondguess.runtime.errors import DataError, counted, notice
from secondguess.workflows.reproduce.published import BY_TABLE

WHERE_TO_GET = (
    "They are ARFF files in datasets-UCI.jar (a zip archive), which Weka links to from "
    "https://waikato.github.io/weka-wiki/datasets/"
)


def find_tables(folder: Path) -> dict[str, Path]:
    """The file of each of the paper's tables that is there, in the paper's order."""
    if not folder.is_dir():
        raise DataError(
            f"{folder} is not a folder. Give the folder of the paper's tables. {WHERE_TO_GET}"
        )
    paths = (path for path in sorted(folder.iterdir()) if path.suffix.lower() == ".arff")
    present = {_loose(path.stem): path for path in paths}
    found = {name: present[_loose(name)] for name in BY_TABLE.index if _loose(name) in present}
    missing = [name for name in BY_TABLE.index if name not in found]
    if not found:
        raise DataError(
            f"{folder} has none of the paper's {len(missing)} tables, such as iris.arff. "
            f"{WHERE_TO_GET}"
        )
    if missing:
        notice(
            f"{folder} lacks {len(missing)} of the paper's {counted(len(BY_TABLE), 'table')}: "
            f"{', '.join(missing)}. {WHERE_TO_GET}"
        )
    return found


def _loose(name: str) -> str:
    """Copies of the files differ in letter case and in the signs between words."""
    return re.sub(r"[-._ ]", "", name.casefold())
