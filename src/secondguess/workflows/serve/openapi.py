"""The OpenAPI schema of a model's server, from its columns and classes."""

import json
from typing import Any

from secondguess.core.estimators.classifier import TableClassifier
from secondguess.core.estimators.model import TableModel
from secondguess.io.settings import Conventions
from secondguess.runtime.version import VERSION
from secondguess.table.schema import Column
from secondguess.workflows.serve.bodies import as_json
from secondguess.workflows.serve.limits import MAX_ROWS_WITH_REASONS, Limits
from secondguess.workflows.serve.predictor import Predictor

Json = dict[str, Any]
# More are likely to be names, addresses or notes, which are not for every client to read.
_MOST_VALUES_LISTED = 100
_TYPES = {bool: "boolean", int: "integer", float: "number"}
_SHARE = {"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}
_OPTIONS: dict[str, Json] = {
    "probabilities": {"type": "boolean", "description": "Add each class's probability."},
    "reasons": {
        "type": "integer",
        "minimum": 1,
        "description": f"Add this many reasons, for up to {MAX_ROWS_WITH_REASONS} rows.",
    },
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
    for_classes = ("probabilities", "abstain") if model._is_numeric else ()
    options = {name: schema for name, schema in _OPTIONS.items() if name not in for_classes}
    row = {
        "type": "object",
        "required": [] if predictor.allow_absent else predictor.names,
        "properties": {
            x.name: _cell(x, model.signature_.conventions) for x in model._signature.schema
        },
    }
    predict: Json = {
        "operationId": "predict",
        "summary": f"Predict {model.target_.name} for one row or many.",
        "parameters": [{"name": name, "in": "query", "schema": x} for name, x in options.items()],
        "requestBody": {"required": True}
        | _body(f"At most {limits.body_bytes:,} bytes.", _forms("Row", limits, options)),
        "responses": {
            "200": _body("In the form of the request.", _forms("Answer", limits, {})),
            "4XX": _body("The cause and the remedy.", _named("Error")),
            "5XX": _body("The log cannot be written, or the model failed.", _named("Error")),
        },
    }
    status = {"type": "object", "properties": {"status": {"enum": ["ok", "failing"]}}}
    states = {"200": _body("It is ready.", status), "503": _body("It cannot predict.", status)}
    health = {"operationId": "health", "responses": states}
    schema: Json = {
        "openapi": "3.1.0",
        "info": {"title": f"secondguess: {model.target_.name}", "version": VERSION},
        "paths": {"/predict": {"post": predict}, "/health": {"get": health}},
        "components": {"schemas": {"Row": row, "Answer": _answer(model), "Error": _ERROR}},
    }
    if needs_token:
        predict["security"] = [{"token": []}]
        schema["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    return json.loads(as_json(schema))  # With labels spelled as in answers.


def _cell(column: Column, trained: Conventions) -> Json:
    if column.name in trained.empty:
        return {"description": "It was empty in training, so any value counts as missing."}
    if column.kind == "numeric" and column.name in trained.durations:
        return {"type": ["string", "null"], "examples": ["36:00:00"]}
    if column.kind == "numeric":
        return {"type": ["number", "null"]}
    if column.kind == "date":
        had_zones = column.time_zone not in (None, "", "UTC") or column.name in trained.utc_offsets
        example = "2024-12-31T09:00:00-05:00" if had_zones else "2024-12-31"
        return {"type": ["string", "null"], "examples": [example]}
    # Not an enum, since a value that training did not have is answered too.
    values = list(column.values)
    examples = {"examples": values} if len(values) <= _MOST_VALUES_LISTED else {}
    return {"type": [*_types(values), "null"]} | examples


def _answer(model: TableModel) -> Json:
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
