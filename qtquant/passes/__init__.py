"""The pipeline and its passes."""
