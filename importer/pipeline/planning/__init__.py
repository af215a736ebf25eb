"""Each row's outcome, decided by reading only."""
