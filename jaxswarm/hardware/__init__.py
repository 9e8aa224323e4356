"""Fitting a run to its devices: meshes, memory estimates and the compiled loops."""
