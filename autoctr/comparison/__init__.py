"""Two models on the same fresh rows: their paired differences, and whether one may replace the other."""
