"""Regrouping pieces of delimited text, so that each ends where a row does."""

import re
from collections.abc import Iterator
from itertools import chain, pairwise

from secondguess.io.formats.layout import HEAD_LENGTH
from secondguess.io.formats.regular import has_tidy_quotes
from secondguess.io.limits import MAX_ROW_LENGTH, long_row

_FILLED = re.compile(r'[^\s,;|"\x1a]')


def long_runs(texts: Iterator[str], file: str) -> Iterator[tuple[str, bool]]:
    """The pieces, joined where they are short, and whether each is the last.

    The first run holds all lines among which the header is sought. The last holds all empty rows
    that end the file, and the rows before them, of which one may be a row of totals.
    """
    run, n_lines = next(texts, ""), 0
    for text, following in pairwise(chain(texts, [None])):
        assert text is not None
        n_lines = n_lines if n_lines > HEAD_LENGTH else run.count("\n")
        is_blank = not _FILLED.search(text)
        is_ending = following is None or is_blank or not _FILLED.search(following)
        is_long = len(run) > MAX_ROW_LENGTH
        if is_long and (is_blank or not n_lines):
            raise long_row(file)
        if is_ending or (n_lines <= HEAD_LENGTH and not is_long):
            run += text
        else:
            yield run, False
            run = text
    # Ctrl-Z ends files from old Windows programs.
    yield run if re.fullmatch(r"[^\s\x1a]\n", run[-2:]) else run.rstrip(" \n\x1a") + "\n", True


def split_at_row(text: str, separator: str, is_last: bool) -> tuple[str, str]:
    """The whole rows, and the start of a row that the next piece will finish."""
    end = len(text) if is_last else text.rfind("\n") + 1
    if not is_last and '"' in text and not has_tidy_quotes(text[:end].encode(), separator):
        mark = re.escape(separator)
        # A quote opens a cell only at its start, as in 5" it stands for inches.
        cell = rf' *+(?:"(?:[^"]++|"")*+"|(?!"))[^{mark}\n]*+'
        rows = re.match(rf"(?:{cell}(?:{mark}{cell})*+\n)*+", text)
        end = rows.end() if rows else 0
    return text[:end], text[end:]
