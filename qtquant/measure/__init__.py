"""The figures of a written file and of its layers, against the outputs of the source."""
