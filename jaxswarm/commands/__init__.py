"""The command lines. `train/` and `eval/` only call these, so that they have short names."""
