"""Export to ONNX: one graph from raw columns to answers, in standard operators."""
