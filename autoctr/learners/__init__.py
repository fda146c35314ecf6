"""Fitting a Config to encoded rows, and scoring with the result."""
