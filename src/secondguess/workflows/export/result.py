"""The result of exporting."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from secondguess.core.model import TableModel
from secondguess.report.document import Document
from secondguess.report.result import Result

if TYPE_CHECKING:  # They need the export extra.
    from secondguess.storage.onnx.checking import Agreement
    from secondguess.storage.onnx.inputs import Input


@dataclass(frozen=True, eq=False, repr=False)
class Export(Result):
    """The file that ``export`` wrote. ``to_frame`` lists its inputs.

    Attributes
    ----------
    path : Path
    size : int
        In bytes.
    """

    path: Path
    size: int
    _model: TableModel
    _inputs: list["Input"]
    _checks: dict[str, "Agreement"]

    @property
    def difference(self) -> float:
        """The largest that the check found: in a probability, or as a share of a number."""
        return max(check.difference for check in self._checks.values())

    def _document(self) -> Document:
        from secondguess.workflows.export.document import export_document

        document = export_document(self.path, self.size, self._model, self._inputs, self._checks)
        return document.of_version(self._model.version_)
