"""The largest models that are opened. Each figure lies well above what real models need."""

# A flatbuffer's offsets are 32 bits wide, so no larger model could be written.
FILE_BYTES = 2 * 2**30
# What an archive, a compressed HDF5 file or a SavedModel's variables may unpack to.
UNPACKED_BYTES = 4 * 2**30
ARCHIVE_MEMBERS = 10_000
# The files zipped onto a `.tflite`, such as class names.
ATTACHED_BYTES = 256 * 2**20
# Operators of a `.tflite`, and layers of a Keras model.
NODES = 200_000
TENSORS = 5 * NODES
TENSOR_BYTES = 2 * 2**30
TENSOR_RANK = 32
# A Keras model's description, and the lists and tables within one another in it. A nested model takes four levels.
CONFIG_BYTES = 64 * 2**20
CONFIG_DEPTH = 100
# An ONNX model's functions that call one another.
FUNCTION_DEPTH = 32
# Time steps that a recurrent layer is unrolled to. A longer one stays a loop, in float.
UNROLLED_STEPS = 512
