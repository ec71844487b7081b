"""Getting a file's bytes, and telling its format from them."""

import bz2
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

from secondguess.errors import DataError, OptionError, suggestion
from secondguess.table.readers.limits import allowance, check_expansion

Source = str | os.PathLike[str] | IO[Any]
Format = Literal["arff", "delimited", "parquet", "workbook"]

ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZh91AY": bz2, b"\xfd7zXZ": lzma}
_ARFF_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)


@dataclass(frozen=True)
class File:
    """A file's unpacked bytes, and its name for messages."""

    name: str
    data: bytes
    encoding: str

    @property
    def format(self) -> Format:
        if self.data.startswith(b"PAR1") and b"\0" in self.data[:4096]:
            return "parquet"
        if self.data.startswith((ZIP, _OLD_EXCEL)):
            return "workbook"
        named_so = ".arff" in Path(self.name.lower()).suffixes[-2:]
        return "arff" if named_so or _ARFF_START.match(self.data) else "delimited"

    def text(self, errors: str = "strict") -> str:
        """The text without a byte-order mark, its lines ending in a line feed."""
        try:
            text = self.data.decode(self.encoding, errors)
        except UnicodeError as error:
            line = len((self.data[: getattr(error, "start", 0)] + b".").splitlines())
            raise undecodable(f"{self.name}, line {line}") from None
        if text[:100].count("\0") > len(text[:100]) / 3:
            raise undecodable(self.name)
        text = text.removeprefix("\ufeff")
        return text.replace("\r\n", "\n").replace("\r", "\n") if "\r" in text else text


def undecodable(place: str) -> DataError:
    return DataError(
        f"{place}: the bytes are not text in the expected encoding. Name the file's own with "
        "--encoding (cp1252 and utf-16 are usual on Windows), or save it as UTF-8."
    )


def open_source(source: Source, encoding: str) -> File:
    """Read a path, a file object, or standard input if the source is "-"."""
    if isinstance(source, str) and source == "-":
        name, data = "Standard input", getattr(sys.stdin, "buffer", sys.stdin).read()
    elif isinstance(source, str | os.PathLike):
        name, data = os.fspath(source), _read_path(Path(source).expanduser())
    elif hasattr(source, "read"):
        name, data = str(getattr(source, "name", "") or "The input"), source.read()
    else:
        raise OptionError(
            f"source must be a path, an open file or '-', not a {type(source).__name__}."
        )
    if isinstance(data, str):
        data, encoding = data.encode(errors="surrogateescape"), "utf-8"
    data = _unpack(data, name)
    if not data or data.isspace():
        raise DataError(f"{name} is empty. Give a file with a table in it.")
    return File(name, data, encoding)


def _read_path(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        hint = suggestion(path.name, (other.name for other in path.parent.glob("*")))
        raise DataError(f"{path} does not exist.{hint or ' Check the path.'}") from None
    except IsADirectoryError:
        raise DataError(f"{path} is a folder. Name a file in it.") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def _unpack(data: bytes, name: str) -> bytes:
    module = next((module for start, module in _UNPACKERS.items() if data.startswith(start)), None)
    if module is None:
        return data
    unpacked = io.BytesIO()
    try:
        with module.open(io.BytesIO(data)) as stream:
            while unpacked.tell() <= allowance(len(data)) and (piece := stream.read(2**24)):
                unpacked.write(piece)
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{name} is damaged or cut short ({error}). Get a new copy.") from None
    check_expansion(unpacked.tell(), len(data), name, "Unpack it first.")
    return unpacked.getvalue()
