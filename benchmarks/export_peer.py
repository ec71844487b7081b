"""Runs an ONNX file where secondguess is not installed. Inputs and outputs are JSON."""

import json
import sys
from importlib.util import find_spec

import numpy as np
import onnxruntime

if __name__ == "__main__":
    if find_spec("secondguess"):
        sys.exit("This interpreter has secondguess. Name one that has only onnxruntime.")
    session, columns = onnxruntime.InferenceSession(sys.argv[1]), json.load(sys.stdin)
    types = {"tensor(string)": object, "tensor(double)": np.float64}
    feed = {x.name: np.array(columns[x.name], types[x.type]) for x in session.get_inputs()}
    json.dump([output.tolist() for output in session.run(None, feed)], sys.stdout)
