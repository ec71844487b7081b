"""Running a page of the manual. A clean install can do so too: ``python tests/manual.py PAGE``."""

import re
import subprocess
import sys
from pathlib import Path

BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```", re.MULTILINE | re.DOTALL)


def run_page(page):
    """Its ``python`` and ``sh`` blocks, in order, in the current folder."""
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            result = subprocess.run(["sh", "-ec", code], capture_output=True, text=True)
            assert result.returncode == 0, code + result.stderr


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
