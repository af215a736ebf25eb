"""Template libraries of the review pages."""
