"""The project file: a zip of `project.json` and the `.tflite` files that it names. Nothing in it is pickled."""
