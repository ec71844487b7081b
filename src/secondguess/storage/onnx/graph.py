"""Writing tensors out as an ONNX graph, and running a graph on a few rows at a time."""

import hashlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from secondguess.runtime.errors import DataError
from secondguess.storage.onnx import ops
from secondguess.storage.onnx.tensor import Operation, Tensor, apply, type_of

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
