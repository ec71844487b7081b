"""A Document as text for a terminal."""

import io
import re
from itertools import starmap, zip_longest
from typing import IO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from secondguess.report.document import MARKS, Cell, Document, Grid, Picture

LINE_LENGTH = 100
# Long words in a table go on to further lines, but figures are never cut.
_NARROWEST_WRAPPED = 30
_GAP = "  "
_QUOTED_FLAG = re.compile(r"--[a-z-]+ '[^']*'")
_TIE = "\ufdd0"  # A noncharacter, which stands for a space that must not break.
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
        # A path or an option's value must stay whole, to be copied.
        words = _QUOTED_FLAG.sub(lambda flag: flag[0].replace(" ", _TIE), printable(words))
        longest = max(map(cell_len, words.split()), default=0)
        lines = Text(words, style).wrap(console, max(width, longest))
        return [Text(line.plain.replace(_TIE, " "), style) for line in lines]

    lines = paragraph(document.finding, "bold")
    for part in document.evidence:
        if isinstance(part, Picture) or (
            part.n_brief == 0 if isinstance(part, Grid) else part.is_detail
        ):
            continue
        lines += [Text(), *(paragraph(part.title, "bold") if part.title else [])]
        if isinstance(part, Grid):
            lines += _grid_lines(part, console, width)
        else:
            lines.append(Text(printable(part.text, "\n\t")))
    if document.notes:
        lines += [Text(), *(line for note in document.notes for line in paragraph(note))]
    for line in lines:
        line.rstrip()
    console.print(Text("\n").join(lines), soft_wrap=True)


def printable(text: str, keep: str = "") -> str:
    """With control characters spelled out, so that a user's text cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in keep else repr(c)[1:-1] for c in text)


def _grid_lines(grid: Grid, console: Console, line_length: int) -> list[Text]:
    """Laid out here, as Rich's tables cut digits to fit and drop the room kept for a mark."""
    rows = [
        list(map(_cell, row, grid.marked))
        for row in [map(Cell, grid.header), *grid.rows[: grid.n_brief]]
    ]
    widths = [max(text.cell_len for text in column) for column in zip(*rows, strict=True)]
    excess = sum(widths) + len(_GAP) * (len(widths) - 1) - line_length
    for position in sorted(range(grid.n_labels), key=lambda position: -widths[position]):
        cut = max(0, min(excess, widths[position] - _NARROWEST_WRAPPED))
        widths[position] -= cut
        excess -= cut

    def lines(row: list[Text]) -> list[Text]:
        wrapped = [
            [text] if text.cell_len <= width else text.wrap(console, width)
            for text, width in zip(row, widths, strict=True)
        ]
        levels = zip_longest(*wrapped, fillvalue=Text())
        return [Text(_GAP).join(starmap(padded, enumerate(level))) for level in levels]

    def padded(position: int, text: Text) -> Text:
        room = " " * (widths[position] - text.cell_len)
        return Text.assemble(*((text, room) if position < grid.n_labels else (room, text)))

    header = lines(rows[0])
    rule = Text("-" * header[0].cell_len, "dim")
    return [*header, rule, *(line for row in rows[1:] for line in lines(row))]


def _cell(cell: Cell, among_marks: bool) -> Text:
    text = Text(printable(cell.text), _STYLES[cell.emphasis])
    if among_marks:
        text.append(f" {MARKS[cell.verdict]:1}", _VERDICT_STYLES[cell.verdict])
    return text
