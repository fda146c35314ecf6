"""The numbers behind the report. Nothing here knows about studies or HTML."""
