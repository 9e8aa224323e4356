"""Measurements, one command each. Run them from a checkout."""
