"""The settings panel, generated from the recipe's definitions."""
