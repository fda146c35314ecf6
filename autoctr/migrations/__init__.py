"""All that opens the stored formats of earlier releases. No other code knows of them.

There is a module for each thing that is stored. Its reader passes what it finds through that module, and gets
today's format. A new field whose default means "as before" needs nothing here.
"""
