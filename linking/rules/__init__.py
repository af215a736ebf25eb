"""The rules of matching and precedence. Pure: they know neither Django nor the database."""
