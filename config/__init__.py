"""The ready-to-run site. It is not part of the wheel."""
