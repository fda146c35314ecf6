"""Fused CPU kernels. They exist only for speed, and tests compare each with the plain torch code."""
