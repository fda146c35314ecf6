"""Retraining a config with one thing changed at a time."""
