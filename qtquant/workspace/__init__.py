"""An open model with its data and runs, and the project file that keeps them."""
