"""Click rates and counts of columns and of pairs of columns, as features."""
