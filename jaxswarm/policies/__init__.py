"""Policies of every kind by name, and what is done with them: sweeps, datasets, export."""
