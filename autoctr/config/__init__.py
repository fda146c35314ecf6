"""Config types, YAML in and out, and the named presets."""
