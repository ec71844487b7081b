"""Tensors that record the ONNX operators applied to them, and are written like NumPy arrays."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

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

    def argmax(self, axis: int) -> "Tensor":
        """The first, on ties."""
        return apply("ArgMax", self, axis=axis, keepdims=0)

    def argmin(self, axis: int) -> "Tensor":
        return apply("ArgMin", self, axis=axis, keepdims=0)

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
