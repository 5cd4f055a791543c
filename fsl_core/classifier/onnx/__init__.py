"""A saved classifier as one ONNX file, which runs without this package."""
