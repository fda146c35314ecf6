"""What the text of a cell means: a key, a number, a time, a list or a label."""
