"""Interaction operators. Importing a module here registers its blocks."""

from autoctr.nn.blocks import basic, coupled, cross  # noqa: F401
