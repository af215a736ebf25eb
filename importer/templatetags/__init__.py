"""``{% load importer %}``."""
