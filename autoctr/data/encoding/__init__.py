"""The fitted encoder: from raw cells to ids and numbers, alike in training and scoring."""
