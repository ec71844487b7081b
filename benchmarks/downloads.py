"""Files that no package holds, from the GitHub repositories that ``downloads.toml`` names."""

import hashlib
import shutil
import sys
import tempfile
import tomllib
from http.client import HTTPException
from pathlib import Path
from urllib.request import urlopen
from zipfile import BadZipFile, ZipFile

from benchmarks.caching import keep

ARCHIVE = "https://github.com/{repository}/archive/HEAD.zip"
CHECKSUMS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text())
REPOSITORY_OF = {file: repository for repository, files in CHECKSUMS.items() for file in files}


def download(file: str, folder: Path) -> None:
    """Put a file in ``folder``, with all others that come from the same repository.

    They are picked from its archive by checksum, so it does not matter where they lie in it.
    """
    repository = REPOSITORY_OF[file]
    address = ARCHIVE.format(repository=repository)
    wanted = {checksum: name for name, checksum in CHECKSUMS[repository].items()}
    remedy = f"If you have the file, put it at {folder / file}."
    print(f"Downloading {address}", file=sys.stderr)
    with tempfile.TemporaryFile() as copy:
        try:
            with urlopen(address, timeout=60) as response:
                shutil.copyfileobj(response, copy)
            archive = ZipFile(copy)
        except (OSError, HTTPException, BadZipFile) as error:
            sys.exit(f"{file} could not be downloaded from {address}: {error}. {remedy}")
        for contents in map(archive.read, archive.infolist()):
            if name := wanted.get(hashlib.sha256(contents).hexdigest()):
                keep(folder / name, contents)
    if not (folder / file).exists():
        sys.exit(f"No file in {address} has the checksum of {file}. {remedy}")
