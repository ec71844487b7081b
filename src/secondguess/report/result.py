"""What the results of all workflows share."""

import io
from os import PathLike

import pandas as pd

from secondguess.report import data, latex, markdown, text
from secondguess.report.document import Document


class Result:
    """Data that can display itself. A subclass writes ``_document``."""

    def to_frame(self) -> pd.DataFrame:
        """The main table, as ``--format csv`` prints it."""
        return self._document().records

    def to_html(self, path: str | PathLike[str] | None = None) -> str | None:
        """Write one page, with plots, that needs no other file. Without a path, return it."""
        from secondguess.report import page  # Matplotlib is slow to import.

        if path is None:
            return page.as_page(self._page())
        page.write_page(self._page(), path)
        return None

    def to_markdown(self) -> str:
        """The finding, tables and notes as GitHub's Markdown."""
        return markdown.as_markdown(self._document())

    def to_latex(self) -> str:
        """The finding, tables and notes as LaTeX, for a document that uses ``booktabs``."""
        return latex.as_latex(self._document())

    def to_json(self) -> str:
        """The finding, figures and notes, as ``--format json`` prints them."""
        data.write_json(self._document(), written := io.StringIO())
        return written.getvalue()

    def _document(self) -> Document:
        raise NotImplementedError

    def _page(self, document: Document | None = None) -> Document:
        """What a report's page shows. ``document`` is the result's own, if that is at hand."""
        return document or self._document()

    def __repr__(self) -> str:
        return text.as_text(self._document())

    def _repr_html_(self) -> str:
        from secondguess.report import page

        return page.as_fragment(self._document())
