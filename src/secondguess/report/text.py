"""A Document as text for a terminal."""

import io
from typing import IO

from rich.console import Console
from rich.text import Text

from secondguess.report.document import MARKS, Cell, Document, Grid, Picture

LINE_LENGTH = 100
_STYLES = {"plain": "", "strong": "bold", "faint": "dim"}
_VERDICT_STYLES = {1: "green", -1: "red", 0: ""}


def as_text(document: Document) -> str:
    text = io.StringIO()
    write_text(document, text)
    return text.getvalue().rstrip("\n")


def write_text(document: Document, file: IO[str]) -> None:
    """Styled if the file is a terminal, and plain otherwise."""
    console = Console(file=file, force_jupyter=False)
    width = min(console.width, LINE_LENGTH) if console.is_terminal else LINE_LENGTH

    def paragraph(words: str, style: str = "") -> list[Text]:
        return list(Text(printable(words), style).wrap(console, width))

    lines = paragraph(document.finding, "bold")
    for part in document.evidence:
        if isinstance(part, Picture):
            continue
        lines += [Text(), *(paragraph(part.title, "bold") if part.title else [])]
        lines += _grid_lines(part) if isinstance(part, Grid) else [Text(printable(part.text, "\n"))]
    if document.notes:
        lines += [Text(), *(line for note in document.notes for line in paragraph(note))]
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def printable(text: str, keep: str = "") -> str:
    """With control characters spelled out, so that a user's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def _grid_lines(grid: Grid) -> list[Text]:
    """Laid out here, as Rich's tables cut digits to fit and drop the room kept for a mark."""
    rows = [list(map(Cell, grid.header)), *grid.rows]
    marked = [any(cell.verdict for cell in column) for column in zip(*rows, strict=True)]
    texts = [list(map(_cell, row, marked)) for row in rows]
    for position, column in enumerate(zip(*texts, strict=True)):
        width = max(text.cell_len for text in column)
        for text in column:
            pad = text.pad_right if position < grid.n_labels else text.pad_left
            pad(width - text.cell_len)
    header, *body = (Text("  ").join(row) for row in texts)
    return [header, Text("-" * header.cell_len, "dim"), *body]


def _cell(cell: Cell, among_marks: bool) -> Text:
    text = Text(printable(cell.text), _STYLES[cell.emphasis])
    if among_marks:
        text.append(f" {MARKS[cell.verdict]:1}", _VERDICT_STYLES[cell.verdict])
    return text
