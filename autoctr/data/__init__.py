"""Reading a click log, and encoding it once into arrays that every trial shares."""
