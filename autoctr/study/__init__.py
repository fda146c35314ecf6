"""Searching a Space with Optuna, and the folder that holds the result."""
