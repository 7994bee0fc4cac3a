"""A Parquet or JSON Lines file as a destination. It is written under another name, and renamed once it is whole."""
