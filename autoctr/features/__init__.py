"""From encoded rows to model inputs: table lookups, numeric encodings and feature transforms."""
