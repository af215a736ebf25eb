"""Stores a planned chunk, with its journal, questions and held rows."""
