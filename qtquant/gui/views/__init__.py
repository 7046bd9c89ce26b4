"""The panes of the window. Each shows the document and listens to it."""
