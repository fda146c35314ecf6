"""A study on disk and in Optuna's database."""
