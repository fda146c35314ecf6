"""AUC, logloss, and paired differences between models."""
