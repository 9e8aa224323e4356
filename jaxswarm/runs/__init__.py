"""The host side: the training loop, run folders, saved policies and the commands."""
