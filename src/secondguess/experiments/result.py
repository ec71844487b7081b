"""What the results of all experiments share."""

from typing import TYPE_CHECKING

import pandas as pd

if TYPE_CHECKING:
    from secondguess.report.document import Document


class Result:
    """Data that can display itself. A subclass names the function in ``report`` that words it."""

    def to_frame(self) -> pd.DataFrame:
        raise NotImplementedError

    def _document(self) -> "Document":
        raise NotImplementedError

    def __repr__(self) -> str:
        from secondguess.report.text import as_text

        return as_text(self._document())

    def _repr_html_(self) -> str:
        from secondguess.report.page import as_fragment

        return as_fragment(self._document())
