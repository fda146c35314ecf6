"""Training boosted trees."""
