"""Running, compiling and sizing models: on LiteRT, on Micro, and through Vela."""
