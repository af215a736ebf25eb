"""Tools that know nothing of rows or records."""
