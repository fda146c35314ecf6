"""One config type per block. Importing a module here is what makes its blocks valid in YAML."""

from autoctr.config.blocks import attention, basic, cross, gates, high_order, pairs  # noqa: F401
