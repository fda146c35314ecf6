"""`data.offset` and `data.monotone`: their columns are hidden from a learner, and added to its logit."""
