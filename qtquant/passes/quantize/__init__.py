"""Deciding what is quantized, and finding the ranges of activations."""
