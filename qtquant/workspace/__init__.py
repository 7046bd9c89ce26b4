"""An open model with its data and runs, the project file, and the process that does the work."""
