"""ONNX files. `walker` goes through a graph, and `operators` writes each node in `importers.building`'s terms."""
