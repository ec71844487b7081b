"""Export to ONNX: one graph from raw columns to predictions, in standard operators."""
