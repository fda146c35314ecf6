"""Choosing the next trial: retries, starts, then the sampler."""
