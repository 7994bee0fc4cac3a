"""A table of a database as an input. Start at `source.py`."""
