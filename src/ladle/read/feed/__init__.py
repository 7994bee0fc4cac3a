"""The pages of an API as an input: they are fetched into a spool that outlives a kill, and loaded from there."""
