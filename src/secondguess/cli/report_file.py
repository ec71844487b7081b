"""The file that ``--report`` names: checked before the work begins, and written after it."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from typer import BadParameter, Context

from secondguess.io.outputs import check_output
from secondguess.report.document import Document
from secondguess.runtime.errors import notice


@dataclass(frozen=True)
class ReportFile:
    path: Path
    context: Context

    def write(self, document: Document) -> None:
        from secondguess.report.page import Origin, write_page

        command = shlex.join(["secondguess", str(self.context.info_name), *self._arguments()])
        origin = Origin(str(self.context.info_name), command, self.context.params.get("seed"))
        write_page(document, self.path, origin)
        notice(f"The report is in {self.path}.")

    def _arguments(self) -> Iterator[str]:
        """Those that the user gave, in the order that help lists them."""
        for parameter in self.context.command.params:
            name = str(parameter.name)
            source = self.context.get_parameter_source(name)
            if source is None or source.name != "COMMANDLINE":
                continue
            given = self.context.params[name]
            flag = parameter.opts[:1] if parameter.param_type_name == "option" else []
            if isinstance(given, bool):
                yield from flag if given else parameter.secondary_opts[:1]
                continue
            for value in given if isinstance(given, list | tuple) else [given]:
                yield from (*flag, str(self.path if value is self else value))


def report_file(context: Context, name: str | None) -> ReportFile | None:
    if name is None:
        return None
    path = Path(name)
    # This also keeps a slip of the hand from overwriting a table or a model.
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise BadParameter(f"Name a file that ends in .html, not {name!r}.")
    check_output("--report", name)
    return ReportFile(path, context)
