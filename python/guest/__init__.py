"""The program that runs a model's Python."""
