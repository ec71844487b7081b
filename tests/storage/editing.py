"""Editing a model file and renewing its checksums, as someone might on purpose."""

import json

from secondguess.storage.archive import ARRAYS, OBJECTS, read_archive, write_archive


def opened(path):
    """The file's objects, and the bytes of its arrays."""
    with path.open("rb") as file:
        parts = read_archive(file)
    return json.loads(parts[OBJECTS].tobytes()), parts[ARRAYS]


def sealed(path, objects, array_bytes):
    with path.open("wb") as file:
        write_archive(file, {OBJECTS: [json.dumps(objects).encode()], ARRAYS: [array_bytes]})
    return path
