"""Side tables: looking up each row of a log in tables of users or items, as the log is read."""
