"""AUC, logloss, and paired differences between models. This package needs only NumPy and SciPy."""
