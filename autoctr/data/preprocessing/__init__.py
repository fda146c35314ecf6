"""The passes over a training log that end in an encoder and encoded rows."""
