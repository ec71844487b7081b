"""A Document as LaTeX that needs only ``booktabs``, without its pictures."""

from secondguess.report.document import MARKS, Cell, Document, Grid, Listing
from secondguess.report.text import printable

_SPELLINGS = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # Bare, these would be read as an option of the line break before them, or join a ligature.
    | {sign: "{" + sign + "}" for sign in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "≤": r"$\leq$",
        "≥": r"$\geq$",
        "≠": r"$\neq$",
        "χ": r"$\chi$",
        "→": r"$\rightarrow$",
    }
)


def as_latex(document: Document) -> str:
    blocks = [_escaped(document.finding)]
    for part in document.evidence:
        if isinstance(part, Grid):
            blocks.append(_table(part))
        elif isinstance(part, Listing):
            # Not verbatim, which a user's text could end.
            lines = (_escaped(line).replace(" ", "~") for line in part.text.splitlines())
            blocks += [_escaped(part.title)] if part.title else []
            blocks.append("\\par\n".join(rf"\noindent\texttt{{{line}}}" for line in lines))
    return "\n\n".join([*blocks, *map(_escaped, document.notes)]) + "\n"


def _escaped(text: str) -> str:
    return printable(text).translate(_SPELLINGS).replace("--", "-{}-")


def _table(grid: Grid) -> str:
    header, *body = (
        " & ".join(map(_cell, row)) + r" \\" for row in [map(Cell, grid.header), *grid.rows]
    )
    alignment = "l" * grid.n_labels + "r" * (len(grid.header) - grid.n_labels)
    lines = [
        r"\begin{table}[htbp]",
        r"\centering",
        *([rf"\caption{{{_escaped(grid.title)}}}"] if grid.title else []),
        rf"\begin{{tabular}}{{{alignment}}}",
        *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _cell(cell: Cell) -> str:
    text = _escaped(cell.text)
    if cell.emphasis == "strong":
        text = rf"\textbf{{{text}}}"
    # A mark takes no room, so that figures with and without one line up.
    return rf"{text}\rlap{{$^{MARKS[cell.verdict]}$}}" if cell.verdict else text
