"""A trained model on disk, with all that prediction needs."""
