"""The Python API, which the commands call too. Heavy imports wait until the config has been checked."""
