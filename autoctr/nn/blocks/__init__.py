"""Interaction operators. Importing a module here registers its blocks."""

from autoctr.nn.blocks import (  # noqa: F401
    afn,
    autoint,
    basic,
    ccpm,
    cin,
    coupled,
    cross,
    euler,
    factorisation,
    fignn,
    final,
    gates,
    masknet,
    pair_tables,
    products,
    qnn,
    wukong,
)
