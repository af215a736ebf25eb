"""One pass over the input: clean it, spool it, and share it out among chunks."""
