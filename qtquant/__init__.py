"""Turn a trained model into the smallest accurate `.tflite` that its target can run."""

__version__ = "0.1.0"
