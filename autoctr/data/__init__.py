"""Reading a click log, and encoding it once into arrays that every trial shares.

Each step imports only earlier ones: parsing, readers, joins, encoding, preprocessing, dataset.
"""
