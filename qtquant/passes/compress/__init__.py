"""Making weights take fewer bytes: constraints for the solver, and encodings that lose nothing."""
