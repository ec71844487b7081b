"""Getting a file's bytes, whole or in pieces, and detecting its format and compression."""

import bz2
import codecs
import gzip
import io
import lzma
import os
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO, Any

from secondguess.io.databases.addresses import shown_name
from secondguess.io.limits import check_expansion
from secondguess.runtime.errors import DataError, OptionError, suggestion

Source = str | os.PathLike[str] | IO[Any]

PIECE_SIZE = 2**22
ZIP = b"PK\x03\x04"
_OLD_EXCEL = b"\xd0\xcf\x11\xe0"
_COMPRESSIONS: dict[bytes, Any] = {rb"\x1f\x8b": gzip, rb"BZh[1-9]1AY": bz2, rb"\xfd7zXZ": lzma}
_ARFF_START = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s++|%[^\r\n]*+)*+@relation\s", re.IGNORECASE)
_JSON_OBJECT = rb'\{\s*"[^"]*"\s*:'
_JSON_UNDER_TITLE = rb"(?:[^\n@]*+\n){1,5}?" + _JSON_OBJECT + rb"[^\n\t]*\}\r?\n"
# How each format starts. Those of SPSS, Stata and SAS have pyreadstat's names.
_FORMATS = {
    "parquet": rb"PAR1.{0,4092}?\0",
    "workbook": ZIP + b"|" + _OLD_EXCEL,
    "json lines": rb"(?:\xef\xbb\xbf)?\s*+" + _JSON_OBJECT + b"|" + _JSON_UNDER_TITLE,
    "sav": rb"\$FL[23]@\(#\)",
    "por": rb".{40}ASCII SPSS PORT FILE",
    "dta": rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01.{0,3}\0",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*{7}LIB",
}
_SUFFIXES = {".arff": "arff", ".jsonl": "json lines", ".ndjson": "json lines"}
# Each has commas or lines enough to pass for delimited text, or is a zip archive as a workbook is.
_NO_TABLES = {
    rb'(?:\[\s*\{|\{[ \t]*[\r\n])\s*"[^"]*"\s*:': (
        "holds JSON, which is read only with one object a line. Save it as JSON Lines or CSV"
    ),
    rb"\0{12}\xc2\xea\x81\x63": "holds SAS's value labels. Give the .sas7bdat file beside it",
    rb"SQLite format 3\0": "is an SQLite database. Give the path of its file, unpacked",
    rb"ARROW1\0|Obj\x01|RD[AX][23]\n|X\n\0\0|\x89HDF": (
        "is an Arrow, Avro, R or HDF5 file, which is not read. Save it as Parquet"
    ),
    rb"(?i:<(?:!doctype|html|\?xml|table)[\s>])": (
        "holds HTML or XML, which is not read. Save the table as CSV or .xlsx"
    ),
    ZIP + rb"(?s:.{26})(?:secondguess\.json|objects\.json|arrays\.bin)": (
        "is a saved model. Give a table here"
    ),
}


@dataclass(frozen=True, eq=False)
class File:
    """An open file, and its name for messages. Its content can be taken once, in one form.

    ``head`` and ``rest`` are its decompressed bytes. ``size`` is ``stream``'s; 0 for a pipe.
    """

    name: str
    encoding: str
    stream: IO[bytes]
    size: int
    is_compressed: bool
    head: bytes
    rest: Iterator[bytes]

    @property
    def format(self) -> str:
        """A name in ``_FORMATS``, or "arff" or "delimited"."""
        for name, start in _FORMATS.items():
            if re.match(start, self.head, re.DOTALL):
                return name
        for suffix in Path(self.name.lower()).suffixes[-2:]:
            if suffix in _SUFFIXES:
                return _SUFFIXES[suffix]
        return "arff" if _ARFF_START.match(self.head) else "delimited"

    def data(self) -> bytes:
        return b"".join(self._pieces_within_limit())

    def texts(self, *, to_hold: bool) -> Iterator[str]:
        """The text in pieces, without a byte-order mark, its lines ending in a line feed.

        A compressed file may expand without limit, unless the caller is ``to_hold`` all of it.
        """
        pieces = self._pieces_within_limit() if to_hold else chain([self.head], self.rest)
        lines = io.IncrementalNewlineDecoder(None, translate=True)
        try:
            for position, text in enumerate(codecs.iterdecode(pieces, self.encoding)):
                if position == 0 and text[:100].count("\0") > len(text[:100]) / 3:
                    raise UnicodeError("it is full of NULs")  # UTF-16 can be valid UTF-8.
                yield lines.decode(text if position else text.removeprefix("\ufeff"))
            yield from filter(None, [lines.decode("", final=True)])
        except UnicodeError as error:
            raise DataError(
                f"{self.name} is not text in {self.encoding} ({getattr(error, 'reason', error)}). "
                "Name its own encoding with --encoding (cp1252 and utf-16 are usual on Windows), "
                "or save it as UTF-8."
            ) from None

    def _pieces_within_limit(self) -> Iterator[bytes]:
        expanded = 0
        for piece in chain([self.head], self.rest):
            expanded += len(piece)
            if self.is_compressed:
                check_expansion(expanded, self.size, self.name, "Unpack it first.")
            yield piece


def check_is_table(file: File) -> None:
    start = file.head[:4096].removeprefix(codecs.BOM_UTF8).lstrip()
    for pattern, problem in _NO_TABLES.items():
        if re.match(pattern, start):
            raise DataError(f"{file.name} {problem}.")


def empty_file(name: str) -> DataError:
    return DataError(f"{name} is empty. Give a file with a table in it.")


def missing_file(path: Path) -> DataError:
    hint = suggestion(path.name, (other.name for other in path.parent.glob("*")))
    return DataError(f"{path} does not exist.{hint or ' Check the path.'}")


def source_name(source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        return "Standard input" if source == "-" else shown_name(os.fspath(source))
    return str(getattr(source, "name", "") or "The input")


@contextmanager
def open_source(source: Source, encoding: str) -> Iterator[File]:
    """Open a path, a file object, or standard input if the source is "-"."""
    if isinstance(source, str) and source == "-":
        yield _file(source_name(source), getattr(sys.stdin, "buffer", sys.stdin), encoding)
    elif isinstance(source, str | os.PathLike):
        with _open_path(Path(source).expanduser()) as stream:
            yield _file(source_name(source), stream, encoding)
    elif hasattr(source, "read"):
        yield _file(source_name(source), source, encoding)
    else:
        raise OptionError(
            f"source must be a path, an open file or '-', not a {type(source).__name__}."
        )


def _open_path(path: Path) -> IO[bytes]:
    try:
        return path.open("rb")
    except FileNotFoundError:
        raise missing_file(path) from None
    except IsADirectoryError:
        raise DataError(
            f"{path} is a folder, and not of Parquet files alone. Name a file."
        ) from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None


def _file(name: str, stream: Any, encoding: str) -> File:
    if type(stream) is io.BufferedReader and isinstance(stream.raw, io.FileIO):
        size = os.fstat(stream.fileno()).st_size if stream.seekable() else 0
    else:
        data = stream.read()
        if isinstance(data, str):
            data, encoding = data.encode(errors="surrogateescape"), "utf-8"
        stream, size = io.BufferedReader(io.BytesIO(data)), len(data)
    start = stream.peek(8)
    compression = next(
        (module for mark, module in _COMPRESSIONS.items() if re.match(mark, start)), None
    )
    pieces = _pieces(compression.open(stream) if compression else stream, name)
    head = next(pieces, b"")
    if len(head) < PIECE_SIZE and not head.strip():
        raise empty_file(name)
    return File(name, encoding, stream, size, compression is not None, head, pieces)


def _pieces(stream: IO[bytes], name: str) -> Iterator[bytes]:
    try:
        while piece := stream.read(PIECE_SIZE):
            yield piece
    except (OSError, EOFError, zlib.error, lzma.LZMAError) as error:
        raise DataError(f"{name} is damaged or cut short ({error}). Get a new copy.") from None
