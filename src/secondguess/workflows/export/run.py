"""Exporting a model, and checking the file against it before keeping it."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Unpack

from secondguess.core.model import TableModel
from secondguess.io.datasets import Input, ReadOptions
from secondguess.io.outputs import FilePath, check_output, is_named_as_table
from secondguess.runtime.atomic import replacing
from secondguess.runtime.errors import OptionError
from secondguess.storage.held_rows import tell_of_rows
from secondguess.table.table import Table
from secondguess.workflows.export.result import Export
from secondguess.workflows.options import fitted_model

_PROFILE_ROWS, _MADE_UP_ROWS = 1000, 500


def export(
    model: Any,
    output: FilePath,
    *,
    check: Any = None,
    trusted: Collection[str] = (),
    **reading: Unpack[ReadOptions],
) -> Export:
    """Write a model as one ONNX file, from raw columns to predictions, which runs without Python.

    The file is kept only if ONNX Runtime gives the model's own predictions: on rows that the model
    keeps from training, and on made-up ones with missing values, unseen categories and extremes.

    Parameters
    ----------
    model : fitted model or path
    output : path
        By convention it ends in ``.onnx``.
    check : frame or path, optional
        More rows to check the file on. They need no target.
    reading
        The options of ``read_table``, for a file to check on.
    trusted : list of str
        As for ``load``, if ``model`` is a path.
    """
    try:
        from secondguess.storage.onnx.checking import Checker, made_up_rows
        from secondguess.storage.onnx.inputs import find_inputs
        from secondguess.storage.onnx.model_file import as_onnx
    except ModuleNotFoundError:
        raise OptionError("Exporting needs ONNX: pip install 'secondguess[export]'.") from None
    is_path = isinstance(output, str | os.PathLike)
    if not is_path or is_named_as_table(output) or Path(output).suffix == ".sg":
        raise OptionError(f"--output must name a file such as model.onnx, not {output!r:.80}.")
    check_output("--output", output, model, check)
    model = fitted_model(model, trusted=trusted)
    inputs = find_inputs(model)
    content = as_onnx(model, inputs).SerializeToString()

    tables: dict[str, Any] = {}
    if model.profile_ is not None:
        sample = model.profile_.sample
        name = "synthetic rows" if model.profile_.origin == "synthetic" else "training rows"
        tables[name] = [sample.take(slice(0, None, -(-len(sample) // _PROFILE_ROWS)))]
    tables["made-up rows"] = [made_up_rows(model, inputs, _MADE_UP_ROWS)]
    if check is not None:
        tables["your rows"] = _encoded(model, Input(check, None, reading))
    checker = Checker(content, model, inputs)
    checks = {source: checker.compare(rows, source) for source, rows in tables.items()}
    with replacing(output) as file:
        file.write(content)
    tell_of_rows(model)
    return Export(Path(output), len(content), model, inputs, checks)


def _encoded(model: TableModel, given: Input) -> Iterator[Table]:
    spec = model._signature.for_predicting()
    return (model._encode(batch.X) for batch in given.batches_like(spec, needs_target=False))
