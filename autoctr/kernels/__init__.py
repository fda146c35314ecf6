"""What exists only for speed. Tests hold each part to the plain torch code that it stands in for."""
