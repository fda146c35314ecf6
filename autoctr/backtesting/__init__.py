"""Replaying a log period by period, as it would have been trained on and served."""
