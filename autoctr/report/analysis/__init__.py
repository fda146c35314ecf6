"""The statistics behind the report. These modules know nothing about studies or HTML."""
