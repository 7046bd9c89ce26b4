"""What the importers that need TensorFlow share."""
