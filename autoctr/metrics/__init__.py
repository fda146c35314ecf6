"""AUC, logloss, NDCG, MRR and paired differences between models. This package needs only NumPy and SciPy."""
