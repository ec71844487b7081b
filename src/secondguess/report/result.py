"""What the results of all experiments share."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING

import pandas as pd

from secondguess.evaluation.failures import Failure

if TYPE_CHECKING:
    from secondguess.report.document import Document


class Result:
    """Data that can display itself. A subclass names the function in ``report`` that words it."""

    failures: Sequence[Failure] = ()

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def to_html(self, path: str | PathLike[str]) -> None:
        """Write one page, with pictures, that needs no other file and no network."""
        from secondguess.report.page import write_page

        write_page(self._document(), path)

    def to_markdown(self) -> str:
        """The finding, tables and notes as GitHub's Markdown."""
        from secondguess.report.markdown import as_markdown

        return as_markdown(self._document())

    def to_latex(self) -> str:
        """The finding, tables and notes as LaTeX, for a document that uses ``booktabs``."""
        from secondguess.report.latex import as_latex

        return as_latex(self._document())

    def _document(self) -> "Document":
        raise NotImplementedError

    def __repr__(self) -> str:
        from secondguess.report.text import as_text

        return as_text(self._document())

    def _repr_html_(self) -> str:
        from secondguess.report.page import as_fragment

        return as_fragment(self._document())
