"""The one network and its blocks.

Axes: B rows, F fields, d embedding size, D flat width (F·d at the input), S slots, T history length,
P pairs of fields. A `Shape` leaves out B.
"""
