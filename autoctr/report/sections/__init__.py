"""The report's sections, in words, tables and figures."""
