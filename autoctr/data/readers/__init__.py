"""Reading files and tables as batches of text, whatever their format."""
