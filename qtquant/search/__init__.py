"""What each layer costs at the outputs, and the best recipe within a budget."""
