"""The result of compiling."""

from dataclasses import dataclass
from os.path import commonpath

import pandas as pd
from numba.core.registry import cpu_target

from secondguess.report.document import Cell, Document, Grid
from secondguess.report.result import Result
from secondguess.runtime.kernels import CompiledKernel


@dataclass(frozen=True, eq=False, repr=False)
class Compilation(Result):
    """What ``compile`` left in the cache. ``to_frame`` lists the kernels."""

    _kernels: list[CompiledKernel]

    @property
    def folder(self) -> str:
        """The folder that holds the cache, in subfolders."""
        return commonpath([kernel.folder for kernel in self._kernels])

    def _document(self) -> Document:
        records = pd.DataFrame(
            [(kernel.name, kernel.n_signatures) for kernel in self._kernels],
            columns=["kernel", "signatures"],
        )
        _, processor, _ = cpu_target.target_context.codegen().magic_tuple()
        facts = {"folder": self.folder, "processor": processor}
        grid = Grid(list(facts), [[Cell(text) for text in facts.values()]], n_labels=2)
        note = (
            "Another kind of processor compiles them again. To serve any kind, set "
            "NUMBA_CPU_NAME=generic, both here and where the models run."
        )
        finding = f"All {len(records)} kernels are compiled."
        return Document(finding, [grid], [] if processor == "generic" else [note], records, facts)
