"""The search-space language: parse, check, count, sample and locate."""
