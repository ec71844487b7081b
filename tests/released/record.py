"""Records this version's public surface and stored fields. Run it once for each release:

PYTHONPATH=tests python -m released.record
"""

import contextlib
import hashlib
import json
import shutil
import sys
import tempfile

from released.surface import PARTS, code_in_manual, is_shown
from storage.fields import RELEASED, UNRELEASED, description

import secondguess as sg
from secondguess.storage.stored_classes import _OURS, stored_class

CHECKSUMS = RELEASED / "SHA256SUMS"


def checksum_line(path):
    digest = hashlib.sha256(path.read_text("utf-8").encode()).hexdigest()
    return f"{digest}  {path.relative_to(RELEASED).as_posix()}"


def main():
    folder = RELEASED / sg.__version__
    if folder.exists():
        sys.exit(f"Version {sg.__version__} is already recorded. Raise the version number first.")
    code, texts = code_in_manual(), {}
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        for name, part in PARTS.items():
            texts[f"{name}.txt"] = "\n".join(sorted({x for x in part() if is_shown(x, code)}))
    lines = [f' "{x}": {json.dumps(description(stored_class(x)))}' for x in sorted(_OURS)]
    texts["fields.json"] = "{\n" + ",\n".join(lines) + "\n}"
    folder.mkdir()
    with CHECKSUMS.open("a") as checksums:
        for name, text in texts.items():
            (folder / name).write_text(text + "\n", "utf-8")
            print(checksum_line(folder / name), file=checksums)
    shutil.rmtree(UNRELEASED, ignore_errors=True)


if __name__ == "__main__":
    main()
