"""A Document as GitHub's Markdown, without its pictures."""

import re

from secondguess.report.document import MARKS, Cell, Document, Grid, Listing
from secondguess.report.text import printable

# Signs that mean something anywhere, and those that would start a list or a rule.
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~$#]|^[-+=]|(?<=\d)[.)](?= )")


def as_markdown(document: Document) -> str:
    blocks = [_escaped(document.finding)]
    for part in document.evidence:
        if isinstance(part, Grid | Listing):
            blocks += [f"### {_escaped(part.title)}"] if part.title else []
            blocks.append(_table(part) if isinstance(part, Grid) else _fenced(part.text))
    return "\n\n".join([*blocks, *map(_escaped, document.notes)]) + "\n"


def _escaped(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", printable(text).strip())


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return "\n".join([fence, printable(text, keep="\n\t"), fence])


def _table(grid: Grid) -> str:
    rule = [":--" if i < grid.n_labels else "--:" for i in range(len(grid.header))]
    rows = [map(_escaped, grid.header), rule, *(map(_cell, row) for row in grid.rows)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _cell(cell: Cell) -> str:
    text = _escaped(cell.text)
    if text and cell.emphasis == "strong":
        text = f"**{text}**"
    return f"{text} {MARKS[cell.verdict]}".rstrip()
