"""Finds and scores look-alikes among plain values. Pure: no Django, no I/O."""
