"""Tensors that are written like NumPy arrays, and the ONNX graph of their operators."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops

ML = "ai.onnx.ml"
# Not version 5 of the second: ONNX Runtime 1.22 misreads its trees' sets of values.
OPSETS = {"": 20, ML: 4}
# Older releases of onnx cannot infer the types of these two.
_TYPED_AS = {"LessOrEqual": "Less", "GreaterOrEqual": "Greater"}
_END = np.iinfo(np.int64).max
# Axes, shapes and the like, whose values the inference of shapes reads.
_SMALL = 16


def _binary(operator: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def method(self: "Tensor", other: Any) -> "Tensor":
        if operator in ("Mul", "Div") and _is_nearly_one(other):
            # ONNX Runtime drops a factor that is 1 in single precision. Doubling rounds nothing.
            return method(self, other * 2) * (2 if operator == "Div" and not reflected else 0.5)
        operands = self, as_tensor(other, self.dtype)
        return apply(operator, *(operands[::-1] if reflected else operands))

    return method


def _is_nearly_one(value: Any) -> bool:
    if not isinstance(value, float | np.ndarray) or np.size(value) != 1:
        return False
    return 0 < abs(np.asarray(value).item() - 1) < 2**-23


@dataclass(frozen=True, eq=False)
class Operation:
    """``node`` has the operator and its attributes. It is given names when it is written."""

    node: onnx.NodeProto
    inputs: tuple["Tensor", ...]


@dataclass(frozen=True, eq=False, repr=False)
class Tensor:
    """Its ``source`` is an operation, the values of a constant, or the name of an input.

    ``shape`` is that for one row, so its first length, which counts the rows, is 1.
    """

    source: Operation | np.ndarray | str
    dtype: np.dtype
    shape: tuple[int, ...]
    # Which of its operation's outputs it is.
    place: int = 0

    __array_ufunc__ = None  # So that ``array * tensor`` comes here.

    __add__, __radd__ = _binary("Add"), _binary("Add", reflected=True)
    __sub__, __rsub__ = _binary("Sub"), _binary("Sub", reflected=True)
    __mul__, __rmul__ = _binary("Mul"), _binary("Mul", reflected=True)
    __truediv__, __rtruediv__ = _binary("Div"), _binary("Div", reflected=True)
    __matmul__, __pow__ = _binary("MatMul"), _binary("Pow")
    __lt__, __le__ = _binary("Less"), _binary("LessOrEqual")
    __gt__, __ge__ = _binary("Greater"), _binary("GreaterOrEqual")
    __and__, __or__ = _binary("And"), _binary("Or")
    equals = _binary("Equal")

    def __neg__(self) -> "Tensor":
        return apply("Neg", self)

    def __abs__(self) -> "Tensor":
        return apply("Abs", self)

    def __invert__(self) -> "Tensor":
        return apply("Not", self)

    def __bool__(self) -> bool:
        raise TypeError("A tensor has no value until the graph runs. Use where.")

    def __getitem__(self, key: Any) -> "Tensor":
        """Each item acts on its own axis: None, a slice, a position or an array of positions."""
        tensor, axis = self, 0
        for item in key if isinstance(key, tuple) else (key,):
            n_axes = len(tensor.shape)
            if item is None:
                tensor = apply("Unsqueeze", tensor, [axis])
            elif not isinstance(item, slice):
                tensor = tensor.take(item, axis)
            elif item != slice(None):
                stop = _END if item.stop is None else item.stop
                tensor = apply("Slice", tensor, [item.start or 0], [stop], [axis], [item.step or 1])
            axis += 1 if item is None else 1 + len(tensor.shape) - n_axes
        return tensor

    def take(self, positions: Any, axis: int) -> "Tensor":
        if not isinstance(positions, Tensor):
            if axis and np.array_equal(positions, np.arange(self.shape[axis])):
                return self
            positions = np.asarray(positions, np.int64)
        return apply("Gather", self, positions, axis=axis)

    def astype(self, dtype: Any) -> "Tensor":
        if self.dtype == dtype:
            return self
        return apply("Cast", self, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def reshape_rows(self, *shape: int) -> "Tensor":
        """Give each row this shape."""
        return self if shape == self.shape[1:] else apply("Reshape", self, [0, *shape])

    def transpose(self, *axes: int) -> "Tensor":
        return apply("Transpose", self, perm=axes)

    def sum(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceSum", axis, keepdims)

    def mean(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMean", axis, keepdims)

    def max(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMax", axis, keepdims)

    def min(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self._reduce("ReduceMin", axis, keepdims)

    def argmax(self, axis: int, keepdims: bool = False) -> "Tensor":
        """The first, on ties."""
        return apply("ArgMax", self, axis=axis, keepdims=int(keepdims))

    def argmin(self, axis: int, keepdims: bool = False) -> "Tensor":
        return apply("ArgMin", self, axis=axis, keepdims=int(keepdims))

    def _reduce(self, operator: str, axis: int, keepdims: bool) -> "Tensor":
        # ONNX Runtime misreads a negative axis of an empty tensor.
        return apply(operator, self, [axis % len(self.shape)], keepdims=int(keepdims))


def as_tensor(values: Any, dtype: Any = None) -> Tensor:
    """A tensor as it is, or else a constant."""
    if isinstance(values, Tensor):
        return values
    array = np.array(values, dtype, order="C", copy=None)
    return Tensor(array, array.dtype, array.shape)


def apply(operator: str, *inputs: Any, **attributes: Any) -> Tensor:
    """Any standard operator that has one output. Arrays become constants of their own type."""
    return apply_for_all(operator, inputs, 1, **attributes)[0]


def apply_for_all(
    operator: str, inputs: Sequence[Any], n_outputs: int, **attributes: Any
) -> list[Tensor]:
    """ONNX works out each output's type and shape, and refuses inputs that do not fit."""
    domain = "" if onnx.defs.has(operator) else ML
    schema: Any = onnx.defs.get_schema(_TYPED_AS.get(operator, operator), OPSETS[domain], domain)
    named = {f"in{at}": as_tensor(values) for at, values in enumerate(inputs)}
    outputs = [f"out{at}" for at in range(n_outputs)]
    node = helper.make_node(operator, list(named), outputs, domain=domain)
    for name, value in attributes.items():
        kind = schema.attributes[name].type.value
        if isinstance(value, np.ndarray):
            is_tensor = kind == onnx.AttributeProto.TENSOR
            value = numpy_helper.from_array(value) if is_tensor else value.tolist()
        node.attribute.append(helper.make_attribute(name, value, attr_type=kind))
    types = onnx.shape_inference.infer_node_outputs(
        schema,
        node,
        {name: type_of(tensor, tensor.shape) for name, tensor in named.items()},
        {
            name: numpy_helper.from_array(tensor.source)
            for name, tensor in named.items()
            if isinstance(tensor.source, np.ndarray) and tensor.source.size <= _SMALL
        },
    )
    operation = Operation(node, tuple(named.values()))
    found = [types[name].tensor_type for name in outputs]
    return [
        Tensor(
            operation,
            helper.tensor_dtype_to_np_dtype(each.elem_type),
            tuple(length.dim_value for length in each.shape.dim),
            place,
        )
        for place, each in enumerate(found)
    ]


def type_of(tensor: Tensor, shape: Sequence[int | str | None]) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(tensor.dtype), shape)


# A protocol buffer holds under 2 GB. This leaves room for the names.
MAX_BYTES = 2_000_000_000
# A batch has so many rows, or fewer if one of its tensors would pass so many cells.
_BATCH_ROWS, _BATCH_CELLS = 512, 2**20


def write_graph(
    inputs: Sequence[Tensor], outputs: Mapping[str, Tensor], prefix: str
) -> onnx.GraphProto:
    """With only what the outputs need, and each distinct constant and operation once.

    So members that prepare their rows alike share that work. Inner names start with the prefix.
    """
    graph = onnx.GraphProto(name="secondguess")
    names: dict[Tensor, str] = {}
    written: dict[bytes, str] = {}
    n_bytes = 0
    for tensor in _in_order(list(outputs.values())):
        if isinstance(tensor.source, str):
            names[tensor] = tensor.source
            continue
        part = _unnamed(tensor.source, names, MAX_BYTES - n_bytes)
        key = hashlib.sha256(part.SerializeToString()).digest()
        if key not in written:
            name = written[key] = f"{prefix}{len(written)}"
            n_bytes += part.ByteSize()
            if isinstance(part, onnx.TensorProto):
                part.name = f"{name}.0"
                graph.initializer.append(part)
            else:
                part.name = name  # ONNX Runtime 1.19 cannot fuse nodes that have none.
                part.output[:] = [f"{name}.{place}" for place in range(len(part.output))]
                graph.node.append(part)
        names[tensor] = f"{written[key]}.{tensor.place}"
    for name, tensor in outputs.items():
        graph.node.append(helper.make_node("Identity", [names[tensor]], [name]))
        graph.output.append(_declared(name, tensor))
    graph.input.extend(_declared(str(tensor.source), tensor) for tensor in inputs)
    return graph


def in_batches(function: Callable[[Tensor], Tensor], cells: Tensor, prefix: str) -> Tensor:
    """``function(cells)``, from one matrix to another, in memory that many rows do not inflate.

    The batches are of one size, so the last is padded with missing cells. No batch is empty.
    """
    batch = Tensor(f"{prefix}batch", cells.dtype, cells.shape)
    result = function(batch)
    of_rows = [x for x in _in_order([result]) if not isinstance(x.source, np.ndarray)]
    widest = max(math.prod(tensor.shape) for tensor in of_rows)
    most_rows = int(np.clip(_BATCH_CELLS // widest, 1, _BATCH_ROWS))
    body = write_graph([batch], {f"{prefix}outputs": result}, f"{prefix}batch.")

    n_rows = apply("Shape", cells, end=1)
    last_row = ops.maximum(n_rows - 1, 0)
    n_batches = last_row / most_rows + 1
    size = last_row / n_batches + 1
    padded = apply("Pad", cells, (n_batches * size - n_rows) * [0, 1], np.nan, [0])
    batches = apply("Reshape", padded, apply("Concat", n_batches, size, cells.shape[1:], axis=0))
    scan = helper.make_node("Scan", [""], [""], body=body, num_scan_inputs=1)
    results = Tensor(Operation(scan, (batches,)), result.dtype, (1, *result.shape))
    kept = apply("Slice", apply("Flatten", results, axis=2), [0], n_rows, [0])
    return Tensor(kept.source, result.dtype, result.shape)


def _in_order(outputs: list[Tensor]) -> Iterator[Tensor]:
    """The tensors that these need, each after its own inputs."""
    done: set[Tensor] = set()
    while outputs:
        source = outputs[-1].source
        inputs = source.inputs if isinstance(source, Operation) else ()
        if waiting := [tensor for tensor in inputs if tensor not in done]:
            outputs.extend(reversed(waiting))
        elif (tensor := outputs.pop()) not in done:
            done.add(tensor)
            yield tensor


def _unnamed(
    source: Operation | np.ndarray, names: Mapping[Tensor, str], room: int
) -> onnx.NodeProto | onnx.TensorProto:
    if isinstance(source, np.ndarray):
        require_room(source.nbytes, room)
        return numpy_helper.from_array(source)
    require_room(source.node.ByteSize(), room)
    node = onnx.NodeProto()
    node.CopyFrom(source.node)
    node.input[:] = [names[tensor] for tensor in source.inputs]
    return node


def require_room(n_bytes: int, room: int | None = None) -> None:
    if n_bytes > (MAX_BYTES if room is None else room):
        raise DataError(
            "The model needs more than the 2 GB that an ONNX file can hold. Train a smaller one: "
            "on fewer rows (--sample), or a forest with fewer trees."
        )


def _declared(name: str, tensor: Tensor) -> onnx.ValueInfoProto:
    return helper.make_value_info(name, type_of(tensor, ["rows", *tensor.shape[1:]]))
