"""The container of a model file: a zip archive whose header gives each part's size and digest."""

import hashlib
import json
import zipfile
from collections.abc import Mapping, Sequence
from typing import IO, Any

import numpy as np

from secondguess.runtime.errors import DataError
from secondguess.runtime.version import VERSION

FORMAT = 1
HEADER, OBJECTS, ARRAYS, FOREIGN = "secondguess.json", "objects.json", "arrays.bin", "foreign.skops"
# The most bytes that each part may expand to.
LIMITS = {HEADER: 2**16, OBJECTS: 2**28, ARRAYS: 2**33, FOREIGN: 2**33}
_BLOCK = 2**22  # Small enough that Ctrl-C is never kept waiting.
_NOT_A_MODEL = "is not a secondguess model file. Give one that train or sg.save wrote."


class LoadError(DataError):
    """Why a file cannot be loaded. The caller puts the file's name before the message."""


def needs_newer_version(contents: str) -> LoadError:
    return LoadError(
        f"holds {contents}, which this version lacks, so it may come from a newer one. "
        "Upgrade secondguess."
    )


def write_archive(file: IO[bytes], parts: Mapping[str, Sequence[Any]]) -> None:
    """Write parts, each given as chunks of bytes. The same parts always give the same file."""
    listed: dict[str, dict[str, Any]] = {}
    for name, chunks in parts.items():
        digest = hashlib.sha256()
        for block in _blocks(chunks):
            digest.update(block)
        listed[name] = {"bytes": sum(map(len, chunks)), "sha256": digest.hexdigest()}
        if listed[name]["bytes"] > LIMITS[name]:
            raise DataError(f"Cannot save this model: {_too_large(name)}. Fit a smaller one.")
    header = {"format": FORMAT, "written_by": VERSION, "parts": listed}
    # Higher levels take several times as long, for a few percent.
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, chunks in {HEADER: [json.dumps(header, indent=1).encode()], **parts}.items():
            with archive.open(name, "w", force_zip64=sum(map(len, chunks)) > 2**30) as part:
                for block in _blocks(chunks):
                    part.write(block)


def read_archive(file: IO[bytes]) -> dict[str, np.ndarray]:
    """Each part's bytes, verified. A malformed archive may raise any exception."""
    if not zipfile.is_zipfile(file):
        file.seek(0)
        if b"PK\3\4".startswith(file.read(4)):
            raise LoadError("is cut short or damaged. Copy it again, or train the model again.")
        raise LoadError(_NOT_A_MODEL)
    with zipfile.ZipFile(file) as archive:
        if HEADER not in archive.namelist():
            raise LoadError(_NOT_A_MODEL)
        header = json.loads(_read_part(archive, HEADER).tobytes())
        _check_format(header["format"])
        if sorted(archive.namelist()) != sorted([HEADER, *header["parts"]]):
            raise ValueError("Its parts are not the ones that its header lists.")
        return {name: _read_part(archive, name, listed) for name, listed in header["parts"].items()}


def _check_format(number: Any) -> None:
    if type(number) is not int or number < 1:
        raise ValueError("Its header has no format number.")
    if number > FORMAT:
        raise LoadError(
            f"was saved by a newer secondguess, in format {number}; this version "
            f"({VERSION}) reads up to format {FORMAT}. Upgrade secondguess."
        )


def _read_part(archive: zipfile.ZipFile, name: str, listed: Any = None) -> np.ndarray:
    entry = archive.getinfo(name)
    if entry.file_size > LIMITS[name]:
        raise LoadError(f"is too large: {_too_large(name)}.")
    # For other methods, zipfile sets no bound on what one read expands to.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed by a method other than deflate.")
    if listed is not None and entry.file_size != listed["bytes"]:
        raise ValueError(f"{name} is not of the size that was saved.")
    contents, digest = np.empty(entry.file_size, dtype=np.uint8), hashlib.sha256()
    with archive.open(entry) as part:
        for block in _blocks([contents]):
            block[:] = part.read(len(block))
            digest.update(block)
    if listed is not None and digest.hexdigest() != listed["sha256"]:
        raise ValueError(f"{name} does not match its checksum.")
    return contents


def _blocks(chunks: Sequence[Any]) -> list[memoryview]:
    views = [memoryview(chunk) for chunk in chunks]
    return [view[at : at + _BLOCK] for view in views for at in range(0, len(view), _BLOCK)]


def _too_large(name: str) -> str:
    return f"its {name} would expand to over the limit of {LIMITS[name]:,} bytes"
