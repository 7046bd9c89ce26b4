"""Running models: on LiteRT, on Micro, and through Vela."""
