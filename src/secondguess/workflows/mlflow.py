"""A model in MLflow's format: its own file, the code that reads it, and a signature.

Logged models name this module and its ``_load_pyfunc``, so both must keep their names.
"""

import re
import tempfile
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any

import pandas as pd

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.core.estimators.model import TableModel
from secondguess.runtime.errors import DataError, OptionError
from secondguess.storage.files import save
from secondguess.workflows.options import fitted_model
from secondguess.workflows.predict.run import predict

_PACKAGE = Path(__file__).parents[1]
# The options of predict. MLflow's parameters cannot be None, so zero stands for that.
_PARAMETERS = {"probabilities": False, "reasons": 0, "coverage": 0.0, "abstain": 0.0}
_TYPES = {bool: "boolean", int: "long", float: "double"}


def log_to_mlflow(
    model: Any, name: str = "model", *, extra_pip_requirements: Sequence[str] = (), **options: Any
) -> Any:
    """Log a model to MLflow, which can then load and serve it. It answers as ``predict`` does.

    Parameters
    ----------
    model : fitted model or path
    name : str
        The model's name in the run.
    extra_pip_requirements : list of str
        What the model needs besides secondguess's dependencies, such as XGBoost for a correction.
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
    fitted = fitted_model(model)
    # The package goes along, so that nothing installs another of its name from an index.
    code = [str(_PACKAGE), *(options.pop("code_paths", None) or [])]
    # It is enough to serve. The full package would be added otherwise, and it caps Arrow's version.
    skinny = f"mlflow-skinny=={mlflow.__version__}"
    defaults = {
        "signature": _signature(fitted),
        "pip_requirements": [*_dependencies(), skinny, *extra_pip_requirements],
    }
    with tempfile.TemporaryDirectory() as folder:
        save(fitted, path := Path(folder, "model.sg"))
        return mlflow.pyfunc.log_model(
            name=name,
            loader_module=__name__,
            data_path=str(path),
            code_paths=code,
            **defaults | options,
        )


class _Loaded:
    def __init__(self, model: TableModel) -> None:
        self._model = model

    def predict(self, rows: pd.DataFrame, params: dict[str, Any] | None = None) -> pd.DataFrame:
        from mlflow.exceptions import MlflowException

        options = {name: value for name, value in (params or {}).items() if value}
        try:
            answers = predict(self._model, rows, **options)
        except (DataError, OptionError) as error:
            # MLflow's server tells its client the message of no other error.
            raise MlflowException.invalid_parameter_value(str(error)) from error
        if _prediction_type(self._model) == "string":  # Classes may be intervals, which JSON lacks.
            answers["prediction"] = answers["prediction"].map(str)
        # MLflow cannot write pandas' own missing value, which stands for a reason too few, as JSON.
        for name in answers.columns[answers.isna().any()]:
            answers[name] = answers[name].astype(object).where(answers[name].notna(), None)
        return answers

    def get_raw_model(self) -> TableModel:
        return self._model


def _load_pyfunc(path: str) -> _Loaded:
    return _Loaded(fitted_model(path))


def _signature(model: TableModel) -> Any:
    """Any type of input is let through, since the model checks its own.

    MLflow's ``double`` would refuse whole numbers, its ``long`` missing ones, and its ``string``
    a categorical.
    """
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
    from mlflow.types.schema import AnyType

    columns = model._needed_columns()
    inputs: list[Any] = [ColSpec(AnyType(), x.name if columns.named else None) for x in columns]
    outputs: list[Any] = [ColSpec(_prediction_type(model), "prediction")]
    if isinstance(model, TableClassifier):
        outputs.append(ColSpec("double", "confidence"))
    parameters = [ParamSpec(name, _TYPES[type(x)], x) for name, x in _PARAMETERS.items()]
    return ModelSignature(Schema(inputs), Schema(outputs), ParamSchema(parameters))


def _prediction_type(model: TableModel) -> str:
    if not isinstance(model, TableClassifier):
        return "double"
    return _TYPES.get(type(model.classes_.tolist()[0]), "string")


def _dependencies() -> list[str]:
    """At the versions in use, without the extras."""
    required = (line for line in metadata.requires("secondguess") or [] if "extra ==" not in line)
    names = (re.split(r"[^\w.-]", line)[0] for line in required)
    return [f"{name}=={metadata.version(name)}" for name in names]
