"""Comparing designs fairly: each is tuned, and then trained under the same fresh seeds."""
