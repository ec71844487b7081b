import numpy as np
import pytest
from onnx_support import onnx, onnxruntime

from secondguess.storage.onnx import graph, ops, trees
from secondguess.storage.onnx.tensor import OPSETS, Tensor


def run(function, cells):
    given = Tensor("cells", cells.dtype, (1, *cells.shape[1:]))
    written = graph.write_graph([given], {"out": graph.in_batches(function, given, "_")}, "_")
    opsets = [onnx.helper.make_opsetid(*pair) for pair in OPSETS.items()]
    model = onnx.helper.make_model(written, opset_imports=opsets, ir_version=10)
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"cells": cells})[0]


@pytest.mark.parametrize("n_rows", [0, 1, 512, 513, 1500])
def test_batches_give_every_row_its_own_answer(n_rows):
    cells = np.random.default_rng(0).random((n_rows, 3))
    np.testing.assert_array_equal(run(lambda x: x[:, [2, 0]] + 1, cells), cells[:, [2, 0]] + 1)


def test_indexing_is_numpys():
    cells = np.arange(24.0).reshape(2, 12)
    found = run(lambda x: x.reshape_rows(3, 4)[:, 1:, None, -1][:, :, 0], cells)
    np.testing.assert_array_equal(found, cells.reshape(2, 3, 4)[:, 1:, None, -1][:, :, 0])


def test_a_search_tells_an_edge_from_the_next_double():
    edges = [np.array([0.1, 0.2, 1e300]), np.empty(0), np.arange(100) / 7]
    near = np.concatenate(edges)
    values = np.concatenate([near, np.nextafter(near, -np.inf), np.nextafter(near, np.inf)])
    cells = np.append(values, np.nan)[:, None].repeat(3, axis=1)
    expected = [np.append(np.searchsorted(each, values), -1) for each in edges]
    np.testing.assert_array_equal(run(lambda x: trees.searchsorted(edges, x), cells).T, expected)


def test_a_missing_code_finds_the_last_entry_of_its_own_table():
    tables = [np.array([1.0, 2.0, 3.0]), np.array([4.0, 5.0])]
    found = run(lambda x: ops.look_up(tables, x), np.array([[0.0, -1], [-1, 0], [1, -1]]))
    assert found.tolist() == [[1, 5], [3, 4], [2, 5]]
