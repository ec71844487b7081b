"""The OpenAPI schema of a model's server, from its columns and classes."""

import json
from typing import Any

from sklearn.base import BaseEstimator

from secondguess.core.classifier import TableClassifier
from secondguess.core.estimators.members import fitted_parts
from secondguess.core.model import TableModel
from secondguess.runtime.version import VERSION
from secondguess.table.preparing.planning import FEW_VALUES, MODERATE_VALUES, SENTENCE_PIECES
from secondguess.table.preparing.preparer import TablePreparer
from secondguess.table.preparing.steps import KEEP, GroupRare
from secondguess.table.schema import Column
from secondguess.workflows.serve.bodies import as_json
from secondguess.workflows.serve.limits import MAX_ROWS_WITH_REASONS, Limits
from secondguess.workflows.serve.predictor import Predictor

VERSION_HEADER = "Model-Version"
Json = dict[str, Any]
_TYPES = {bool: "boolean", int: "integer", float: "number"}
_SHARE = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
_OPTIONS: dict[str, Json] = {
    "probabilities": {"type": "boolean", "description": "Add each class's probability."},
    "reasons": {
        "type": "integer",
        "minimum": 1,
        "description": f"Add this many reasons, for up to {MAX_ROWS_WITH_REASONS} rows.",
    },
    "positive": {"type": "string", "description": "The class to give reasons for, in every row."},
    "coverage": _SHARE | {"description": "Add a set or interval that holds the truth this often."},
    "abstain": _SHARE | {"description": "Mark rows so that the rest err at most this often."},
    "keep": {"type": "array", "items": {"type": "string"}, "description": "Keys to copy."},
}
_ERROR = {
    "type": "object",
    "required": ["detail"],
    "properties": {
        "detail": {"type": "string"},
        "row": {"type": "integer", "description": "Counted from 1."},
        "column": {"type": ["string", "null"]},
    },
}


def openapi_schema(predictor: Predictor, limits: Limits, needs_token: bool = False) -> Json:
    model = predictor.model
    parts = fitted_parts(model, BaseEstimator)
    preparers = [x for x in parts if isinstance(x, TablePreparer) and hasattr(x, "steps_")]
    for_classes = ("probabilities", "positive", "abstain") if model._is_numeric else ()
    options = {name: schema for name, schema in _OPTIONS.items() if name not in for_classes}
    row = {
        "type": "object",
        "required": [] if predictor.allow_absent else predictor.names,
        "properties": {x.name: _cell(x, model, preparers) for x in model._signature.schema},
    }
    predict: Json = {
        "operationId": "predict",
        "summary": f"Predict {model.target_.name} for one row or many.",
        "parameters": [{"name": name, "in": "query", "schema": x} for name, x in options.items()],
        "requestBody": {"required": True}
        | _body(f"At most {limits.body_bytes:,} bytes.", _forms("Row", limits, options)),
        "responses": {
            "200": _body("In the form of the request.", _forms("Prediction", limits, {}))
            | {"headers": {VERSION_HEADER: {"schema": {"type": "string"}}}},
            "4XX": _body("The cause and the remedy.", _named("Error")),
            "5XX": _body("The log cannot be written, or the model failed.", _named("Error")),
        },
    }
    fields = {"status": {"enum": ["ok", "failing"]}, "version": {"type": "string"}}
    status = {"type": "object", "properties": fields | {"replacement": {"enum": ["refused"]}}}
    states = {"200": _body("It is ready.", status), "503": _body("It cannot predict.", status)}
    health = {"operationId": "health", "responses": states}
    schema: Json = {
        "openapi": "3.1.0",
        "info": {"title": f"secondguess: {model.target_.name}", "version": VERSION},
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}},
        "components": {"schemas": {"Row": row, "Prediction": _prediction(model), "Error": _ERROR}},
    }
    if needs_token:
        predict["security"] = [{"token": []}]
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return json.loads(as_json(schema))  # With labels spelled as in predictions.


def _cell(column: Column, model: TableModel, preparers: list[TablePreparer]) -> Json:
    trained = model._signature.conventions
    if column.name in trained.empty:
        return {"description": "It was empty in training, so any value counts as missing."}
    if column.kind == "numeric" and column.name in trained.durations:
        return {"type": ["string", "null"], "examples": ["36:00:00"]}
    if column.kind == "numeric":
        return {"type": ["number", "null"]}
    if column.kind == "date":
        had_zones = column.time_zone not in (None, "", "UTC") or trained.clocks.get(column.name)
        example = "2024-12-31T09:00:00-05:00" if had_zones else "2024-12-31"
        return {"type": ["string", "null"], "examples": [example]}
    # Not an enum, since a value that training did not have is predicted too.
    examples = {"examples": values} if (values := _public_values(column, model, preparers)) else {}
    return {"type": [*_types(list(column.values)), "null"]} | examples


def _public_values(column: Column, model: TableModel, preparers: list[TablePreparer]) -> list[Any]:
    """Without what may be about one person: free text, identifiers and rare values."""
    values = list(column.values)
    for preparer in preparers:
        step = dict(zip(preparer.schema_.names, preparer.steps_, strict=True)).get(
            column.name, KEEP
        )
        if step != KEEP:
            common = set(step.grouped.values[:-1] if isinstance(step, GroupRare) else ())
            values = [value for value in values if value in common]
    # No preparer may have seen the column, or one may have been told to keep it.
    most = min(model.profile_.n_rows // 3, MODERATE_VALUES) if model.profile_ else FEW_VALUES
    if len(values) > most:
        return []
    return [value for value in values if len(str(value).split()) < SENTENCE_PIECES]


def _prediction(model: TableModel) -> Json:
    number, reasons = {"type": "number"}, {r"^reason \d+$": {"type": ["string", "null"]}}
    fields: Json = dict.fromkeys(["prediction", "low", "high"], number)
    if isinstance(model, TableClassifier):
        classes = model.classes_.tolist()
        fields = {"prediction": {"type": _types(classes), "enum": classes}, "confidence": number}
        fields |= {f"p({model.target_.values[code]})": number for code in model._class_order()}
        fields |= {"set": {"type": "string"}, "set size": {"type": "integer"}}
        fields |= {"abstain": {"type": "boolean"}}
    required = {"required": ["prediction"]}
    return {"type": "object", "properties": fields, "patternProperties": reasons} | required


def _types(labels: list[Any]) -> list[str]:
    return sorted({_TYPES.get(type(label), "string") for label in labels}) or ["string"]


def _forms(name: str, limits: Limits, options: Json) -> Json:
    several = {"type": "array", "items": _named(name), "maxItems": limits.rows}
    wrapped = {"type": "object", "required": ["rows"], "properties": {"rows": several} | options}
    return {"anyOf": [_named(name), several, wrapped]}


def _named(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def _body(description: str, schema: Json) -> Json:
    return {"description": description, "content": {"application/json": {"schema": schema}}}
