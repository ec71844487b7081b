"""Estimators from other libraries, which skops stores. It is imported only if there are any."""

import io
import json
import shlex
import zipfile
from collections.abc import Callable, Collection
from importlib.resources import files
from pkgutil import resolve_name
from typing import Any

import sklearn

from secondguess.runtime.errors import OptionError, listing
from secondguess.storage.archive import LoadError
from secondguess.storage.packing import versioned_name, without_caches
from secondguess.storage.stored_classes import stored_class
from secondguess.storage.unpacking import restore

# skops names a class by its module. Ours go under this one, which does not exist, so they can move.
_STORED = "secondguess.stored"
# Version 0.1.0 wrote their Python names instead, and a named tuple's values without their names.
_FIRST_RELEASE = json.loads((files(__package__) / "first_release.json").read_bytes())
# Our one class that skops builds itself. Older files give its module, and not its public name.
_SPLITTER = "secondguess.WekaKFold"
_OURS = (f"{__name__}._restore", _SPLITTER)
Node = dict[str, Any]


def dump_foreign(estimators: list[Any]) -> bytes:
    import skops.io

    try:
        data = _rewritten(skops.io.dumps(estimators), _with_stored_name)
        # skops writes some things, such as a lambda, that it then cannot read.
        readable = _rewritten(data, _as_restore_call)
        skops.io.loads(readable, trusted=skops.io.get_untrusted_types(data=readable))
    except Exception as error:
        kinds = listing(sorted({type(estimator).__name__ for estimator in estimators}))
        raise OptionError(
            f"Cannot save {kinds}, which skops has to store: {error}. "
            "Use estimators that hold only data and importable functions."
        ) from error
    return data


def types_to_trust(data: bytes) -> list[str]:
    import skops.io

    found = skops.io.get_untrusted_types(data=_rewritten(data, _as_restore_call))
    return [name for name in found if name not in _OURS]


def load_foreign(data: bytes, trusted: Collection[str]) -> list[Any]:
    import skops.io

    needed = types_to_trust(data)
    if not set(needed) <= set(trusted):
        raise LoadError(
            "holds types from outside secondguess, and building them could run code. If you "
            f"trust the file and these types, add --trusted {shlex.quote(','.join(needed))} "
            f"to the command or, in Python, trusted={needed!r}."
        )
    try:
        return list(skops.io.loads(_rewritten(data, _as_restore_call), trusted=[*needed, *_OURS]))
    except LoadError:
        raise
    except Exception as error:
        raise LoadError(
            f"holds another library's estimator that cannot be built here ({error!r:.200}). "
            f"Install the versions that saved it; this scikit-learn is {sklearn.__version__}."
        ) from error


def _rewritten(data: bytes, change: Callable[[Node], Node]) -> bytes:
    """A skops archive, with ``change`` applied to the description of each object of ours."""

    def visit(node: Node) -> Node:
        is_ours = str(node.get("__module__")).startswith("secondguess.")
        return (
            change(node) if is_ours and node["__loader__"] in ("ObjectNode", "TupleNode") else node
        )

    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(result, "w") as new:
        for entry in old.infolist():
            # skops does not compress, so this archive cannot expand past the outer one's limit.
            if entry.compress_type != zipfile.ZIP_STORED:
                raise ValueError("Its skops archive is compressed.")
            part = old.read(entry)
            if entry.filename == "schema.json":
                part = json.dumps(json.loads(part, object_hook=visit)).encode()
            new.writestr(entry, part)
    return result.getvalue()


def _with_stored_name(node: Node) -> Node:
    kind = resolve_name(f"{node['__module__']}:{node['__class__']}")
    name = versioned_name(kind)
    return _stored(node, name, getattr(kind, "_fields", ())) if name else node


def _stored(node: Node, name: str, tuple_fields: Collection[str]) -> Node:
    if node["__loader__"] == "TupleNode":
        fields = dict(zip(tuple_fields, node["content"], strict=True))
    else:
        fields = node["content"]["content"] if node["content"]["__loader__"] == "DictNode" else {}
    # A cache can have False as a key, which skops reads back as True.
    fields = without_caches(stored_class(name.partition("+")[0]), fields)
    return node | {"__module__": _STORED, "__class__": name, "content": fields}


def _as_restore_call(node: Node) -> Node:
    """Have skops build one of our stored classes through ``restore``, which upgrades it."""
    if f"secondguess.{node['__class__']}" == _SPLITTER:
        return node | {"__module__": "secondguess"}
    if node["__module__"] != _STORED:
        name = _FIRST_RELEASE["stored_names"].get(node["__class__"], node["__class__"])
        if stored_class(name) is None:
            return node
        node = _stored(node, name, _FIRST_RELEASE["tuple_fields"].get(name, "").split())
    names = json.dumps([node["__class__"], *node["content"]])
    first = {"__module__": "builtins", "__class__": "str", "__loader__": "JsonNode"}
    values = [first | {"content": names, "is_json": True}, *node["content"].values()]
    arguments = first | {"__class__": "tuple", "__loader__": "TupleNode", "content": values}
    call = {"__class__": "_restore", "__loader__": "ConstructorFromReduceNode"}
    return node | call | {"__module__": __name__, "content": arguments}


def _restore(names: list[str], *values: Any) -> Any:
    return restore(names[0], dict(zip(names[1:], values, strict=True)))
