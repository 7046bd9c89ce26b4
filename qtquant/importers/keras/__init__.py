"""Keras's `.keras` and `.h5` files, of Keras 2 and 3, and QKeras's."""
