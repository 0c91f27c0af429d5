"""A model with its preprocessing as one file for ONNX Runtime or LiteRT."""
