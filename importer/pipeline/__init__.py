"""Rows to records: survey the input once, then plan and write it chunk by chunk."""
