"""A model in MLflow's format: its own file, the code that reads it, and a signature.

Logged models name this module and its ``_load_pyfunc``, so both must keep their names.
"""

import csv
import io
import re
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import IO, Any

import pandas as pd
from pandas.api.types import is_list_like, is_object_dtype

from secondguess.core.classifier import TableClassifier
from secondguess.core.model import TableModel
from secondguess.runtime.errors import DataError, OptionError
from secondguess.storage.files import needed_trust, save
from secondguess.workflows.options import fitted_model
from secondguess.workflows.predict.run import predict

_PACKAGE = Path(__file__).parents[1]
# The options of predict. MLflow's parameters cannot be None, so zero or no text stands for that.
_PARAMETERS = {
    "probabilities": False,
    "reasons": 0,
    "coverage": 0.0,
    "abstain": 0.0,
    "positive": "",
}
_TYPES = {bool: "boolean", int: "long", float: "double", str: "string"}
_ENVIRONMENTS = {"conda_env", "pip_requirements"}
_AT_HAND = {"secondguess", *sys.stdlib_module_names}


def log_to_mlflow(
    model: Any,
    name: str = "model",
    *,
    trusted: Collection[str] = (),
    extra_pip_requirements: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Log a model to MLflow, which can then load and serve it, with ``predict``'s results.

    Parameters
    ----------
    model : fitted model or path
    name : str
        The model's name in the run.
    trusted : list of str
        As for ``load``, if ``model`` is a path. The logged model records the types that it holds.
    extra_pip_requirements : list of str
        What the model needs besides secondguess's dependencies and the packages of those types.
    options
        Others of ``mlflow.pyfunc.log_model``, such as ``registered_model_name``.

    Returns
    -------
    mlflow.models.model.ModelInfo
        Its ``model_uri`` is what MLflow loads and serves.
    """
    try:
        import mlflow.pyfunc
    except ImportError:
        raise OptionError("This needs MLflow: pip install mlflow") from None
    fitted = fitted_model(model, trusted=trusted)
    own_code = options.pop("code_paths", None) or []
    with tempfile.TemporaryDirectory() as folder:
        save(fitted, path := Path(folder, "model.sg"))
        # The caller has these types in hand, and whoever loads a logged model runs its code anyway.
        types = needed_trust(path)
        is_provided = own_code or extra_pip_requirements or options.keys() & _ENVIRONMENTS
        # It is enough to serve. Or the full package would be added, and it caps Arrow's version.
        packages = [*_dependencies(), "mlflow-skinny", *_packages_of(types, bool(is_provided))]
        pinned = {name: f"{name}=={metadata.version(name)}" for name in packages}
        options = {"signature": _signature(fitted)} | options
        options |= _environment(options, pinned, extra_pip_requirements)
        options["model_config"] = {"trusted": types} | (options.get("model_config") or {})
        facts = {f"secondguess {name}": x for name, x in fitted._version_facts().items()}
        options["metadata"] = facts | (options.get("metadata") or {})
        return mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(path),
            # The package goes along, so that nothing installs another of its name from an index.
            code_paths=[str(_PACKAGE), *own_code],
            **options,
        )


class _Loaded:
    def __init__(self, model: TableModel) -> None:
        self._model = model

    def predict(self, rows: Any, params: dict[str, Any] | None = None) -> pd.DataFrame:
        options = {name: value for name, value in (params or {}).items() if value}
        try:
            predicted = predict(self._model, _as_table(rows), **options)
        except (DataError, OptionError) as error:
            raise _bad_input(str(error)) from error
        if _prediction_type(self._model) == "string":  # Classes may be intervals, which JSON lacks.
            predicted["prediction"] = predicted["prediction"].map(str)
        # MLflow cannot write pandas' own missing value, which stands for a reason too few, as JSON.
        for name in predicted.columns[predicted.isna().any()]:
            predicted[name] = predicted[name].astype(object).where(predicted[name].notna(), None)
        return predicted

    def get_raw_model(self) -> TableModel:
        return self._model


def _load_pyfunc(path: str, model_config: dict[str, Any] | None = None) -> _Loaded:
    model = fitted_model(path, trusted=(model_config or {}).get("trusted", ()))
    if (inputs := _signature(model).inputs) not in (ours := _guard_parsers()):
        ours.append(inputs)
    return _Loaded(model)


@cache
def _guard_parsers() -> list[Any]:
    """Wrap two parsers of MLflow's server, for the input schemas that are added to the list.

    It has no option for either. It lets pandas guess at CSV, so that 01234 would reach the model
    as 1234 and NA as a missing value, and it pads or shifts a row of the wrong length.
    """
    from mlflow.pyfunc import scoring_server

    ours: list[Any] = []
    parse_csv, parse_json = scoring_server.parse_csv_input, scoring_server.infer_and_parse_data

    def csv_as_text(csv_input: IO[str], schema: Any = None) -> Any:
        if schema not in ours:
            return parse_csv(csv_input, schema)
        lines = io.StringIO(csv_input.read().removeprefix("\ufeff"))
        try:
            header, *rows = filter(None, csv.reader(lines, strict=True))
        except (csv.Error, ValueError) as error:
            raise _bad_input(f"The body is not CSV with a header ({error}).") from None
        _check_lengths([header, *rows])
        return pd.DataFrame([[x or None for x in row] for row in rows], None, header, object)

    def checked_json(data: dict[str, Any], schema: Any = None) -> Any:
        for given in data.values() if schema in ours else ():
            rows = given.get("data") if "dataframe_split" in data and type(given) is dict else given
            if isinstance(rows, list):
                _check_lengths([row for row in rows if isinstance(row, list)])
        return parse_json(data, schema)

    scoring_server.parse_csv_input, scoring_server.infer_and_parse_data = csv_as_text, checked_json
    return ours


def _check_lengths(rows: list[Any]) -> None:
    if len(lengths := sorted(set(map(len, rows)))) > 1:
        raise _bad_input(
            f"The rows have from {lengths[0]} to {lengths[-1]} cells. Give each row a cell for "
            "each column."
        )


def _bad_input(message: str) -> Exception:
    """MLflow's server tells its client the message of no other error."""
    from mlflow.exceptions import MlflowException

    return MlflowException.invalid_parameter_value(message)


def _as_table(rows: Any) -> Any:
    """MLflow takes columns that are all lists of text for one row, with a list in each cell."""
    if isinstance(rows, dict):
        rows = [rows]
    if isinstance(rows, list) and all(isinstance(row, list | dict) for row in rows):
        _check_lengths(rows)
        rows = pd.DataFrame(rows)
    if not isinstance(rows, pd.DataFrame):
        # Above all no text, which predict would take for the name of a file.
        if getattr(rows, "ndim", None) != 2:
            raise DataError("The rows are no table. Send a list of rows, each a list of cells.")
        return rows
    is_nested = rows.loc[:, [is_object_dtype(x) for x in rows.dtypes]].map(is_list_like)
    if not is_nested.any(axis=None):
        return rows
    if len(rows) == 1 and is_nested.iloc[0].sum() == rows.shape[1]:
        _check_lengths(list(rows.iloc[0]))
        return _as_table(pd.DataFrame(rows.iloc[0].to_dict()))
    raise DataError(f"Column {is_nested.any().idxmax()!r} holds a list or an object. Send a value.")


def _signature(model: TableModel) -> Any:
    """Any type of input is let through, since the model checks its own.

    MLflow's ``double`` would refuse whole numbers, its ``long`` missing ones, and its ``string``
    a categorical. Columns without names are not listed, since it would drop any beyond their count.
    """
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    columns = model._needed_columns()
    inputs: list[Any] = [ColSpec(AnyType(), x.name) for x in columns]
    outputs: list[Any] = [ColSpec(_prediction_type(model), "prediction")]
    if isinstance(model, TableClassifier):
        outputs.append(ColSpec("double", "confidence"))
    parameters = [ParamSpec(name, _TYPES[type(x)], x) for name, x in _PARAMETERS.items()]
    return ModelSignature(
        Schema(inputs) if columns.named else None, Schema(outputs), ParamSchema(parameters)
    )


def _prediction_type(model: TableModel) -> str:
    if not isinstance(model, TableClassifier):
        return "double"
    return _TYPES.get(type(model.classes_.tolist()[0]), "string")


def _dependencies() -> list[str]:
    """Without the extras."""
    required = (line for line in metadata.requires("secondguess") or [] if "extra ==" not in line)
    return [_package_name(line) for line in required]


def _package_name(requirement: str) -> str:
    return re.split(r"[^\w.-]", requirement)[0].lower().replace("_", "-")


def _packages_of(types: list[str], is_provided: bool) -> Iterator[str]:
    """Those that loading imports, as XGBoost for a correction of its model."""
    packages = metadata.packages_distributions() if types else {}
    for name in types:
        module = name.partition(".")[0]
        if module == "__main__" or not (module in {*packages, *_AT_HAND} or is_provided):
            raise OptionError(
                f"The model holds {name}, which no other process could import. Define it in a "
                "module of its own, and name that file in code_paths."
            )
        if module not in _AT_HAND:
            yield from map(_package_name, packages.get(module, []))


def _environment(
    options: dict[str, Any], pinned: dict[str, str], extra: Sequence[str]
) -> dict[str, Any]:
    """MLflow takes only one of its ways to name requirements."""
    import yaml

    def lacking(given: Iterable[str]) -> list[str]:
        named = set(map(_package_name, [*given, *extra]))
        return [*(line for name, line in pinned.items() if name not in named), *extra]

    if (conda := options.get("conda_env")) is None:
        given = options.get("pip_requirements") or []
        if not isinstance(given, list | tuple):  # A file.
            given = [f"-r {given}"]
        return {"pip_requirements": [*given, *(extra if given else lacking([]))]}
    if options.get("pip_requirements") is not None:
        raise OptionError("Give conda_env or pip_requirements, not both.")
    if not isinstance(conda, dict):
        conda = yaml.safe_load(Path(conda).read_text("utf-8"))
    listed = conda.get("dependencies") or []
    of_conda = [x for x in listed if isinstance(x, str)]
    of_pip = [line for x in listed if isinstance(x, dict) for line in x.get("pip", [])]
    if "pip" not in map(_package_name, of_conda):
        of_conda.append("pip")
    of_pip += lacking([*of_conda, *of_pip])
    return {"conda_env": conda | {"dependencies": [*of_conda, {"pip": of_pip}]}}
